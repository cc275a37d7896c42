default_stage:
  default_modifiers:
    SmoothQuantModifier:
      smoothing_strength: 0.5
    QuantizationModifier:
      scheme: W8A8
      ignore: [lm_head]
