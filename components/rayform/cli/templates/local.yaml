name: ray
local: {}
workers:
  cpu: {min: 1, max: 2}
