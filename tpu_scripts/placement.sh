# shellcheck shell=bash disable=SC2034,SC2154
# Sourced after common.sh: validates the electra-jax command in `job`, and selects its hosts.

[ "${job[0]}" != electra-jax ] || job=("${job[@]:1}")
[ ${#job[@]} -gt 0 ] ||
  exit_with_usage_error "pass an electra-jax command after the options. See --help."
job_id=$(printf '%s\0' "${job[@]}" | cksum | tr -c '0-9\n' -)

bucket='' previous_argument=''
for argument in "${job[@]}"; do
  if [ "$previous_argument" = --out ] || [[ $argument == --out=* ]]; then
    [[ ${argument#--out=} =~ ^gs://[^/]+ ]] ||
      exit_with_usage_error \
        "--out ${argument#--out=} would be lost with the TPU's disk. Use gs://BUCKET/PATH."
    bucket=${BASH_REMATCH[0]}
  fi
  previous_argument=$argument
done
[[ -n $bucket || ${job[0]} =~ ^(plan|corpus)$ ]] ||
  exit_with_usage_error "${job[0]} requires --out gs://BUCKET/PATH."

# select_workers HOST_COUNT: sets `workers` and the job's `environment`.
select_workers() {
  workers=0
  environment=(${bucket:+"JAX_COMPILATION_CACHE_DIR=$bucket/.electra-jax/compilation-cache"})
  [ "$1" -gt 1 ] || return 0
  case ${job[0]} in
    pretrain | finetune | predict | ulmfit)
      workers=all
      environment+=(ELECTRA_JAX_DISTRIBUTED=tpu) ;;
    run | degrade | sweep)
      exit_with_usage_error \
        "${job[0]} runs on one host, and $name has several. Use a --type up to -8." ;;
    # A single host that initializes a slice's TPU blocks indefinitely on the other hosts.
    *) environment+=(JAX_PLATFORMS=cpu) ;;
  esac
}
