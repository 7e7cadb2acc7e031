# Every method, with its defaults, on the E2E data set. methods.py runs it.
base: openai-community/gpt2
defaults:
  data: {train: data/e2e/trainset.csv, eval: data/e2e/devset.csv, eval_limit: 200, prompt: "{mr}\n", completion: "{ref}"}
  train: {steps: 300, batch_size: 2}
jobs:
  - {name: lora, method: lora}
  - {name: dora, method: dora}
  - {name: houlsby, method: houlsby}
  - {name: pfeiffer, method: pfeiffer}
  - {name: parallel, method: parallel}
  - {name: mam, method: mam}
  - {name: prefix, method: prefix}
  - {name: prompt, method: prompt}
  - {name: gist, method: gist}
  - {name: ia3, method: ia3}
  - {name: bitfit, method: bitfit}
  - {name: loreft, method: loreft}
  - {name: full, method: full}
  - {name: lottery_ticket, method: lottery_ticket}
  - {name: diff_pruning, method: diff_pruning}
  - {name: magnitude_pruning, method: magnitude_pruning}
  - {name: movement_pruning, method: movement_pruning}
  # A language adapter on the descriptions alone, a task adapter on top of it, and a fusion.
  - {name: language, method: pfeiffer, data: {text: "{ref}"}}
  - {name: task, method: pfeiffer, on_top_of: language}
  - {name: fusion, method: {type: fusion, adapters: [pfeiffer, language]}}
