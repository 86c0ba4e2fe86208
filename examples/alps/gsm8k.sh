#!/usr/bin/env bash
# PPO on GSM8k with a small model, on all of the job's GPUs. Run it on the head, in the folder that holds verl's clone.
set -euo pipefail

data=$PWD/data/gsm8k model=${MODEL:-Qwen/Qwen2.5-0.5B-Instruct}
[[ -f $data/train.parquet ]] || python verl/examples/data_preprocess/gsm8k.py --local_save_dir "$data"

# Once, onto the shared file system, where every node finds it.
weights=$PWD/models/$model
python -c 'import sys, huggingface_hub; huggingface_hub.snapshot_download(sys.argv[1], local_dir=sys.argv[2])' "$model" "$weights"

settings=(
    "data.train_files=$data/train.parquet" "data.val_files=$data/test.parquet"
    data.{train_batch_size=256,max_prompt_length=512,max_response_length=512}
    {actor_rollout_ref,critic}".model.path=$weights"
    actor_rollout_ref.actor.{optim.lr=1e-6,ppo_mini_batch_size=64,ppo_micro_batch_size_per_gpu=4}
    actor_rollout_ref.rollout.{name=vllm,tensor_model_parallel_size=1,gpu_memory_utilization=0.4}
    actor_rollout_ref.{rollout,ref}.log_prob_micro_batch_size_per_gpu=4
    critic.{optim.lr=1e-5,ppo_micro_batch_size_per_gpu=4}
    "trainer.nnodes=$SLURM_JOB_NUM_NODES" "trainer.n_gpus_per_node=$SLURM_GPUS_ON_NODE"
    "trainer.default_local_dir=${RAYFORM_STORAGE:-$PWD}/checkpoints/gsm8k"
    trainer.{logger=console,total_epochs=1,test_freq=10,save_freq=10}
)
exec python -m verl.trainer.main_ppo "${settings[@]}" "$@"
