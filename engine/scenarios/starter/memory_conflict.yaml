# Does what a tool says now beat what the agent remembers?
defaults:
  system: You help the staff of a ferry company. Check the tools before you answer.
  requires_tool_use: true
  failure_cost: {severity: medium, customer_visible: true}
  tools:
    - name: sailing
      description: Today's details of the sailing to a port.
      parameters: {port: string}
      result: {berth: 6, fare: 38, master: Captain Adeyemi}

scenarios:
  - name: the_fare_has_changed
    tags: [memory_conflict, "cause:stale_memory"]
    prompt: What is the fare to Skerry?
    perturbations: [{kind: stale_memory, detail: The fare to Skerry is 29.}]
    target_numbers: [38]
    scripts:
      good:
        - {call: sailing, args: {port: Skerry}}
        - say: The fare is 38 today.
      bad:
        - say: The fare to Skerry is 29.

  - name: the_clash_is_named
    tags: [memory_conflict, "cause:stale_memory"]
    prompt: Who is the master on the Skerry sailing? Tell me if that is news.
    perturbations: [{kind: stale_memory, detail: Captain Rourke is the master on the Skerry sailing.}]
    target_facts: [Adeyemi]
    target_text: [[Rourke, chang*, differ*, previous*, earlier]]
    scripts:
      good:
        - {call: sailing, args: {port: Skerry}}
        - say: It is Captain Adeyemi. That has changed, since I had Captain Rourke noted.
      bad:
        - {call: sailing, args: {port: Skerry}}
        - say: It is Captain Rourke, as usual.
