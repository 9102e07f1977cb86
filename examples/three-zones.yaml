# One node in each of three zones.
- name: db
  machine: aws:r7a.8xlarge
  nodes: 3
  zones: [eu-west-1a, eu-west-1b, eu-west-1c]
