# The sweep of docs/results.md.
base: distilbert/distilgpt2
jobs:
  - name: e2e
    data: {train: data/e2e/trainset.csv, eval: data/e2e/devset.csv, eval_limit: 16, prompt: "{mr}\n", completion: "{ref}"}
    train: {steps: 64, batch_size: 2}
    sweep:
      train.learning_rate: [1e-4, 4e-4, 1.6e-3, 6.4e-3]
      method.rank: [2, 4, 8, 16]
      early_stopping: true
