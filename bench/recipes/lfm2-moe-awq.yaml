# AWQ on the benchmark's layers of LFM2-MoE, then int4 in groups of 32 with the mse observer, for the experts alone.
benchmark_stage:
  benchmark_modifiers:
    AWQModifier:
      mappings:
        - smooth_layer: re:.*layers\.[12]\.ffn_norm$
          balance_layers: ['re:.*feed_forward\.gate$', 're:.*experts\.\d+\.w1$', 're:.*experts\.\d+\.w3$']
    QuantizationModifier:
      ignore: [lm_head, 're:.*layers\.0\.', 're:.*\.self_attn\.', 're:.*\.conv\.', 're:.*feed_forward\.gate$']
      config_groups:
        int4:
          targets: [Linear]
          weights: {type: int, num_bits: 4, symmetric: true, strategy: group, group_size: 32, observer: mse}
