# Three adapters, trained together on one 4-bit copy of the base.
base: HuggingFaceTB/SmolLM2-135M-Instruct
defaults:
  data: {eval_fraction: 0.1}
  method: {type: lora, rank: 8}
  train: {epochs: 3, batch_size: 8, learning_rate: 1.0e-3}
jobs:
  - name: dates
    data: {train: data/dates.csv, prompt: "Date: {written}\nISO:", completion: " {iso}"}
  - name: tickets
    data: {train: data/tickets.csv, prompt: "Message: {message}\nTeam:", completion: " {team}"}
  - name: orders
    data: {train: data/orders.jsonl}  # Records with a prompt and a completion need no template.
