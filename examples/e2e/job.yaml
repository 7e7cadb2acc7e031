# The E2E experiment of the LoRA paper (Hu et al., 2021), on GPT-2 small. docs/results.md has the commands.
base: openai-community/gpt2
jobs:
  - name: e2e
    data:
      train: ../../benchmarks/data/e2e/trainset.csv
      eval: ../../benchmarks/data/e2e/devset.csv
      eval_limit: 200
      prompt: "{mr}<|endoftext|>"
      completion: " {ref}"
    method: {rank: 4, alpha: 32, dropout: 0.1, targets: [c_attn.q, c_attn.v]}
    train:
      epochs: 5
      batch_size: 8
      learning_rate: 2.0e-4
      warmup_steps: 500
      schedule: linear
      weight_decay: 0.01
      max_grad_norm: 0
      label_smoothing: 0.1
