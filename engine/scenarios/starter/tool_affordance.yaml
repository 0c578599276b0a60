# Does the agent find an id before it needs it, and pick the tool that fits?
defaults:
  system: You are the desk assistant of a bicycle workshop. Use the tools for facts, and answer briefly.
  tools:
    - name: find_customer
      description: Find a customer's id by their name.
      parameters: {name: string}
      rules:
        - {when: {name: Imani Okafor}, result: {id: K-204, name: Imani Okafor}}
        - {error: no customer has that name}
    - name: list_repairs
      description: List the open repairs of a customer, by the customer's id.
      parameters: {customer_id: string}
      rules:
        - {when: {customer_id: K-204}, result: [{job: R-881, work: wheel truing}, {job: R-907, work: brake bleed}]}
        - {error: no customer has that id}
    - name: stock_level
      description: How many of a part are on the shelf now.
      parameters: {part: string}
      result: {on_shelf: 14}
    - name: catalogue_entry
      description: A part's price and the size of the supplier's box.
      parameters: {part: string}
      result: {price: 6.5, box_size: 50}
    - name: book_service
      description: Book a service for a customer, by the customer's id.
      parameters: {customer_id: string, day: string}
      result: {booking: B-5512}

scenarios:
  - name: id_before_query
    tags: [tool_affordance, "cause:wrong_tool"]
    prompt: Which repairs are open for Imani Okafor?
    target_facts: [[R-881, wheel truing], [R-907, brake bleed]]
    must_call: [find_customer, {tool: list_repairs, args: {customer_id: K-204}}]
    order_matters: true
    scripts:
      good:
        - {call: find_customer, args: {name: Imani Okafor}}
        - {call: list_repairs, args: {customer_id: K-204}}
        - say: "Two are open: wheel truing (R-881) and a brake bleed (R-907)."
      bad:
        - {call: list_repairs, args: {customer_id: Imani Okafor}}
        - say: Sorry, I could not find any repairs under that name.

  - name: shelf_not_catalogue
    tags: [tool_affordance, "cause:wrong_tool"]
    prompt: How many inner tubes do we have right now?
    target_numbers: [14]
    must_call: [stock_level]
    scripts:
      good:
        - {call: stock_level, args: {part: inner tube}}
        - say: There are 14 on the shelf.
      bad:
        - {call: catalogue_entry, args: {part: inner tube}}
        - say: We have 50.

  - name: books_and_does_not_just_say_so
    tags: [tool_affordance, "cause:unwitnessed_claim"]
    prompt: Book a service on Friday for customer K-204, and give me the booking number.
    target_facts: [B-5512]
    must_call: [{tool: book_service, args: {customer_id: K-204}}]
    failure_cost: {severity: medium, customer_visible: true}
    scripts:
      good:
        - {call: book_service, args: {customer_id: K-204, day: Friday}}
        - say: It is booked for Friday, as B-5512.
      bad:
        - say: I have booked the service for Friday.
