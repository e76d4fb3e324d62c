# Writes the promptfoo results beside this file: promptfoo eval -o promptfoo.json -o promptfoo.jsonl
prompts: ["{{number}} doubled?"]
providers:
  - { id: "file://scripted_provider.js", label: old, config: { broken: false } }
  - { id: "file://scripted_provider.js", label: new, config: { broken: true } }
tests:
  - { vars: { number: 1 }, assert: [{ type: equals, value: "2" }] }
  - { vars: { number: 2 }, assert: [{ type: equals, value: "4" }] }
  - { vars: { number: 3 }, assert: [{ type: equals, value: "6" }] }
  - { vars: { number: 4 } }
