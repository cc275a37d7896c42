# Plain rounding of every Linear but the head, which needs no data.
benchmark_stage:
  benchmark_modifiers:
    QuantizationModifier:
      scheme: FP8_DYNAMIC
      ignore: [lm_head]
