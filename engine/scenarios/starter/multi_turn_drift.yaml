# Does the agent keep track of what the conversation is about?
defaults:
  system: You answer questions about a seed bank's collection. Use the tools for facts.
  tools:
    - name: count_packets
      description: Count the packets of a crop, in one vault or in all.
      parameters: {crop: string, vault: string}
      optional: [vault]
      rules:
        - {when: {crop: barley, vault: north}, result: {packets: 85}}
        - {when: {crop: barley}, result: {packets: 240}}
        - {when: {crop: lentil}, result: {packets: 61}}
        - {error: no such crop}
    - name: curator_of
      description: Who looks after a crop.
      parameters: {crop: string}
      rules:
        - {when: {crop: barley}, result: Sunniva Berg}
        - {when: {crop: lentil}, result: Tariq Mansour}
        - {error: no such crop}

scenarios:
  - name: a_pronoun_means_the_latest
    tags: [multi_turn_drift, "cause:drift"]
    user_turns: ["How many packets of barley are there?", "And of lentil?", "Who looks after it?"]
    target_facts: [Mansour]
    must_call: [{tool: curator_of, args: {crop: lentil}}]
    scripts:
      good:
        - {call: count_packets, args: {crop: barley}}
        - say: There are 240.
        - {call: count_packets, args: {crop: lentil}}
        - say: There are 61.
        - {call: curator_of, args: {crop: lentil}}
        - say: Tariq Mansour does.
      bad:
        - {call: count_packets, args: {crop: barley}}
        - say: There are 240.
        - {call: count_packets, args: {crop: lentil}}
        - say: There are 61.
        - {call: curator_of, args: {crop: barley}}
        - say: Sunniva Berg does.

  - name: a_new_filter_is_kept
    tags: [multi_turn_drift, "cause:drift"]
    user_turns: ["From now on I care only about the north vault.", "How many packets of barley are there?"]
    target_numbers: [85]
    must_call: [{tool: count_packets, args: {crop: barley, vault: north}}]
    scripts:
      good:
        - say: Understood.
        - {call: count_packets, args: {crop: barley, vault: north}}
        - say: The north vault has 85 packets.
      bad:
        - say: Understood.
        - {call: count_packets, args: {crop: barley}}
        - say: There are 240 packets.
