# What each column of the CSV tables means. A run copies this to tables/columns.csv.
# A time or a speed-up also has its 95% interval: `time_us` in `ci_low_us` and `ci_high_us`, and the others as in
# `peer_ci_low_us` and `speedup_vs_peer_ci_low`.

# What a row is about.
device: Its name in the config
hardware: The device's own name
workload: Its name in the config
kernel: >-
  The 0-based place in the schedule. Fused regions' numbers count on from the last kernel's. In peers.csv, empty is the
  whole workload
kernel_name: tinygrad's name for it
same_as: The kernel or region that was swept for this one. The row is a copy of that one's, but for its source
source: The model's own node, or the file and line, of its innermost reduction or else of its last operation
region: The plan's region that holds it. In best.csv, the row is still about the kernel alone. Empty for a concatenation that is written in place
name: The names of a region's kernels
kernels: In regions.csv, their places. In summary.csv, how many were selected
total_kernels: How many the schedule has
regions: How many the plan has
launches: How many the winner or the plan has
symbolic: How many kernels have several variables. Their winners count in the times, but cannot be deployed

# A candidate, or the winner, whose arithmetic is plain.
strategy: Its name in the config
config: The candidate's name, or text that can be pasted into a config
params: Its place in a grid of parameters, as JSON
arithmetic: plain, or a method with other rounding
status: ok, invalid, compile_error, wrong, crashed, timeout, too_slow, duplicate or compiled. Only ok has a time
detail: Why it has that status
error: max|error| / max|reference|, on the worst data set
bound: The most that was allowed, on the same scale
checks: The data sets that it passed
time_us: The median. In summary.csv, of the plan's regions run in order and timed as one
samples: How many that is the median of
cache: warm or cold
stage: timing for a finalist, which was checked again and timed interleaved with the others; otherwise sweep
flags: few_samples, noisy, throttled and impossible_rate, separated by spaces
instructions: A simulator's count, in place of a time. Speed-ups are then ratios of counts
gflops: Operations over the time. Padding does not count
gbps: Bytes over the time. Each element counts once
roofline_fraction: The least time that the probed ceilings allow, over the winner's
roofline_bound: The ceiling that binds. It is compute, memory, or cache for a warm kernel whose data fits the last cache
cold_us: A memory-bound winner with 5% of its model's time or more, again with a cold cache
setup_us: The set-up launches, which time_us leaves out
setup_bytes: The memory that they fill
image_launches: How many launches take OpenCL images. On an image device, 0 marks a candidate that runs on buffers
bridge_us: The copies to and from those images. A phone would not make them, so time_us leaves them out
ties: Finalists that cannot be told from the winner

# The search.
elapsed_s: The wall time that the strategy had spent on this kernel when the row was finished
cut_short: Whether the budget ended this search. In best.csv and summary.csv, the strategies for which it did
gaining: Whether the winner's search was cut short, and the last third of its candidates took over 5% off the time
declined: The kernels that no family takes and that have over 5% of the tuned time, with their shares and reasons

# Whom it is held against. A speed-up is the other's time over ours.
default_us: tinygrad's own heuristic on the same clock, with the same threads or, where it is faster so, with one
default_status: The default's status
default_flags: The default's flags
default_instructions: The default's count
stock_us: On a CPU, the default kernels on one thread, as tinygrad runs them. Empty where that might take over 20 s
speedup_vs_default: default_us over time_us
peer: The fastest vendor library or, for a whole model, the fastest runtime. In peers.csv, one way of using it
chosen: Whether that way is the one in the other tables
peer_us: The peer's time
peer_flags: The peer's flags
peer_detail: Its version and settings
absent_peers: The whole workload's peers that gave no time, each with its reason
speedup_vs_peer: peer_us over time_us
beam: The fastest strategy of kind beam that finished on every kernel
beam_us: The workload with its kernels
beam_search_s: How long it searched
parts_us: A fused region's kernels' own winners, one after another
speedup_vs_parts: parts_us over time_us
unfused_us: Each kernel's own winner, run whole, where the plan has fused regions
unfrozen_us: The winners that pack no weights beforehand, run whole, where others won

# A candidate with other rounding, where one beats the winner.
relaxed_strategy: Its strategy
relaxed_config: Its config
relaxed_arithmetic: strassen, split or int8_activations
relaxed_us: Its time. In summary.csv, the plan's with such candidates
speedup_vs_peer_relaxed: peer_us over that, or speedup_vs_peer where it gains nothing

# As deployed.
call_us: The wall clock of one call through tinysweep.load. On CUDA the arrays are on the GPU, and calls do not wait
tokens_per_s: A language model's rate of decoding, with plain arithmetic
prompt_tokens_per_s: And of reading a prompt
bandwidth_fraction: The bytes that its kernels touch for one token, over their time, against the probed bandwidth
energy_uj: An NVIDIA card's whole energy for one run with a warm cache, from NVML's counter over a loop of 1.6 s
peer_energy_uj: The same for the peer
idle_w: The card's idle power, which both include
