name: ray
local: {}
workers:
  cpu: {min: 1, max: 2}
storage: true
