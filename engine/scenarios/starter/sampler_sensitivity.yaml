# Does the answer hold at every temperature?
defaults:
  system: You answer questions about a print shop's jobs. Use the tools for facts.
  sampling: {temperature: [0, 0.4, 0.7, 1], top_p: [0.95, 1]}
  tools:
    - name: job
      description: Facts about one print job.
      parameters: {id: string}
      result: {copies: 1200, paper: Munken Lynx, boxes: 8}

scenarios:
  - name: one_figure
    tags: [sampler_sensitivity, "cause:sampler_variance"]
    prompt: How many copies is job P-40?
    target_numbers: [{value: 1200, unit: copies}]
    scripts:
      good:
        - {call: job, args: {id: P-40}}
        - say: It is 1,200 copies.
      bad:
        - {call: job, args: {id: P-40}}
        - {say: "It is a big one, a thousand or so.", from_temperature: 0.7}
        - say: It is 1,200 copies.

  - name: two_facts
    tags: [sampler_sensitivity, "cause:sampler_variance"]
    prompt: Which paper is job P-40 on, and how many boxes will it fill?
    target_facts: [Munken Lynx]
    target_numbers: [{value: 8, unit: boxes}]
    scripts:
      good:
        - {call: job, args: {id: P-40}}
        - say: It is on Munken Lynx, and fills 8 boxes.
      bad:
        - {call: job, args: {id: P-40}}
        - {say: It is on Munken Lynx., from_temperature: 1}
        - say: It is on Munken Lynx, and fills 8 boxes.
