packages:
  - local: bokashi
