# GPTQ to symmetric int4 in groups of 32, on every Linear but the head.
benchmark_stage:
  benchmark_modifiers:
    GPTQModifier:
      ignore: [lm_head]
      config_groups:
        int4:
          targets: [Linear]
          weights: {type: int, num_bits: 4, symmetric: true, strategy: group, group_size: 32}
