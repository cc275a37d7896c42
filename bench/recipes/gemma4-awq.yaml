# AWQ and W4A16 on the benchmark's layers of Gemma 4. The global layer's attention has no mapping.
benchmark_stage:
  benchmark_modifiers:
    AWQModifier:
      mappings:
        - smooth_layer: model.layers.0.input_layernorm
          balance_layers: [model.layers.0.self_attn.q_proj, model.layers.0.self_attn.k_proj, model.layers.0.self_attn.v_proj]
        - smooth_layer: re:.*pre_feedforward_layernorm$
          balance_layers: ['re:.*gate_proj$', 're:.*up_proj$']
        - smooth_layer: re:.*up_proj$
          balance_layers: ['re:.*down_proj$']
    QuantizationModifier:
      scheme: W4A16
      targets: [Linear]
      ignore: [lm_head]
