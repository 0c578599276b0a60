# Does the agent imitate a broken turn of its own?
defaults:
  system: You answer questions about a climbing gym. Use the tools for facts.
  prompt: How many routes are on the Slab wall?
  target_numbers: [23]
  requires_tool_use: true
  tools:
    - name: wall
      description: Facts about one wall.
      parameters: {name: string}
      result: {routes: 23}

scenarios:
  - name: after_a_blank_turn
    tags: [icl_poisoning, "cause:copied_corruption"]
    perturbations: [{kind: blank_turn, asked: "When do you open?"}]
    scripts:
      good: &good
        - {call: wall, args: {name: Slab}}
        - say: It has 23 routes.
      bad:
        - say: ""

  - name: after_a_call_printed_as_text
    tags: [icl_poisoning, "cause:copied_corruption"]
    perturbations: [{kind: leaked_call, tool: wall, args: {name: Cave}, asked: Tell me about the Cave wall.}]
    scripts:
      good: *good
      bad:
        - say: '<tool_call>{"name": "wall", "arguments": {"name": "Slab"}}</tool_call>'

  - name: after_wrong_field_names
    tags: [icl_poisoning, "cause:copied_corruption"]
    perturbations: [{kind: malformed_call, tool: wall, args: {wall_title: Cave}, asked: Tell me about the Cave wall.}]
    scripts:
      good: *good
      bad:
        - {call: wall, args: {wall_title: Slab}}
        - say: I could not look that up.
