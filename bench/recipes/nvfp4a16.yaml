# Plain rounding of every Linear but the head, which needs no data.
benchmark_stage:
  benchmark_modifiers:
    QuantizationModifier:
      scheme: NVFP4A16
      ignore: [lm_head]
