# The real `ray up` and the real autoscaler, with nodes as processes on this machine.
name: demo
local: {}
workers:
  tokenize: {min: 1, max: 1, resources: {tokenizer: 1}}
  shuffle: {max: 1, resources: {shuffler: 1}}   # starts when a task asks for it
storage: true
