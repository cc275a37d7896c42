quant_stage:
  quant_modifiers:
    AWQModifier: {}
    GPTQModifier:
      config_groups:
        group_0:
          targets:
          - Linear
          weights:
            num_bits: 8
            type: int
            symmetric: true
            strategy: group
            group_size: 32
      ignore:
      - lm_head
      - re:.*gate$
