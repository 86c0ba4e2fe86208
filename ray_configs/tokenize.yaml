# Shuffle and tokenize a corpus in S3. With all 25 workers this is 26 i4i.8xlarge on demand.
#   rayform submit --working-dir examples/tokenize -- python tokenize_corpus.py s3://commoncrawl/PATH s3://my-tokens/run-7
name: tokenize
aws:
  region: us-west-2
  zones: [us-west-2a, us-west-2b, us-west-2c]
head:
  machine: i4i.8xlarge
workers:
  shuffle: {machine: i4i.8xlarge, min: 25, max: 25}
software:
  python: "3.11"
  pip: ["ray[data]", tiktoken]
buckets:
  read: [commoncrawl]
  write: [my-tokens/run-7]   # change to a bucket of yours
storage: true
