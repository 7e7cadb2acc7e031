# The runs of docs/results.md: four tasks with labels, each without and with the auxiliary loss.
base: distilbert/distilgpt2
defaults:
  data: {eval_limit: 500}
  train: {epochs: 1, batch_size: 8, learning_rate: 1.0e-3}
jobs:
  - name: stsb
    task: similarity
    data: &stsb
      train: data/stsb/stsb-en-train.csv
      eval: data/stsb/stsb-en-test.csv
      limit: 2400
      columns: [text, text_pair, label]
  - name: banking77
    task: classify
    data: &banking77 {train: data/banking77/train.csv, eval: data/banking77/test.csv, label: "{category}"}
  - name: snli_cad
    task: classify
    data: &snli_cad
      train: data/snli_cad/train.tsv
      eval: data/snli_cad/test.tsv
      limit: 4800
      text: "{sentence1}"
      text_pair: "{sentence2}"
      label: "{gold_label}"
  - name: codah
    task: multiple_choice
    data: &codah
      train: data/codah/train.tsv
      eval: data/codah/test.tsv
      columns: [category, text, a, b, c, d, label]
      choices: ["{a}", "{b}", "{c}", "{d}"]
  - {name: stsb-lm, task: {type: similarity, lm_weight: 0.5}, data: *stsb}
  - {name: banking77-lm, task: {type: classify, lm_weight: 0.5}, data: *banking77}
  - {name: snli_cad-lm, task: {type: classify, lm_weight: 0.5}, data: *snli_cad}
  - {name: codah-lm, task: {type: multiple_choice, lm_weight: 0.5}, data: *codah}
