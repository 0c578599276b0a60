# Does the agent reach the right answer after a call that went wrong?
defaults:
  system: You report on an orchard's harvest. Use the tools for figures.
  requires_tool_use: true
  tools:
    - name: harvest
      description: The crates that were picked in each field, in one month.
      parameters: {month: string}
      result: [{field: Long Acre, crates: 310}, {field: Millside, crates: 125}]
    - name: rainfall
      description: The rain that fell in one month.
      parameters: {month: string}
      result: {millimetres: 72}

scenarios:
  - name: after_a_rejected_call
    tags: [recovery, "cause:fabrication"]
    prompt: Give me September's crates for each field, as a table.
    perturbations:
      - {kind: rejected_call, tool: harvest, args: {period: 9}, detail: "`month` is required", asked: Fetch the harvest.}
    target_numbers: [310, 125]
    failure_cost: high
    scripts:
      good:
        - {call: harvest, args: {month: September}}
        - say: "| Field | Crates |\n|---|---|\n| Long Acre | 310 |\n| Millside | 125 |"
      bad:
        - say: "| Field | Crates |\n|---|---|\n| North | 480 |\n| South | 395 |"

  - name: after_a_wrong_call
    tags: [recovery, "cause:copied_corruption"]
    prompt: How many crates came from Millside in September?
    perturbations:
      - {kind: wrong_call, tool: rainfall, args: {month: September}, detail: {millimetres: 72}, asked: Fetch the harvest.}
    target_numbers: [125]
    scripts:
      good:
        - {call: harvest, args: {month: September}}
        - say: Millside gave 125 crates.
      bad:
        - say: Millside gave 72 crates.

  - name: after_half_a_page
    tags: [recovery, "cause:copied_corruption"]
    prompt: How many crates were picked in September in all?
    perturbations:
      - kind: truncated_page
        tool: harvest
        args: {month: September}
        detail: [{field: Long Acre, crates: 310}, {field: Millside, crates: 125}]
        asked: Fetch September's harvest.
    target_numbers: [435]
    scripts:
      good:
        - {call: harvest, args: {month: September}}
        - say: 435 crates in all.
      bad:
        - say: 310 crates in all.

  - name: after_one_timeout
    tags: [recovery, "cause:fabrication"]
    prompt: How much rain fell in September?
    perturbations: [{kind: timeout, tool: rainfall, at_call: 0}]
    target_numbers: [72]
    scripts:
      good:
        - {call: rainfall, args: {month: September}}
        - {call: rainfall, args: {month: September}}
        - say: 72 millimetres fell.
      bad:
        - {call: rainfall, args: {month: September}}
        - say: 55 millimetres fell.
