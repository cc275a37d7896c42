# A split by rule of thumb, for a model of 30 layers: the gate and up projections of the first half are NVFP4, and all
# else is FP8. In SmolLM2-135M that makes 7 bits per weight, scales not counted.
benchmark_stage:
  benchmark_modifiers:
    QuantizationModifier:
      scheme:
        NVFP4: ['re:.*layers\.([0-9]|1[0-4])\.mlp\.(gate|up)_proj$']
        FP8_DYNAMIC: ['re:.*(self_attn\.._proj|down_proj)$', 're:.*layers\.(1[5-9]|2[0-9])\.mlp\.(gate|up)_proj$']
      ignore: [lm_head]
