# AWQ on the benchmark's layers of Qwen3.5, then int4 in groups of 32 with the mse observer.
benchmark_stage:
  benchmark_modifiers:
    AWQModifier:
      mappings:
        - smooth_layer: model.layers.0.input_layernorm
          balance_layers: ['re:.*in_proj_qkv$', 're:.*in_proj_z$', 're:.*in_proj_a$', 're:.*in_proj_b$']
        - smooth_layer: model.layers.1.input_layernorm
          balance_layers: ['re:.*q_proj$', 're:.*k_proj$', 're:.*v_proj$']
        - smooth_layer: re:.*post_attention_layernorm$
          balance_layers: ['re:.*gate_proj$', 're:.*up_proj$']
    QuantizationModifier:
      ignore: [lm_head, 're:.*in_proj_a$', 're:.*in_proj_b$']
      config_groups:
        int4:
          targets: [Linear]
          weights: {type: int, num_bits: 4, symmetric: true, strategy: group, group_size: 32, observer: mse}
