# For CPUs: a register tile whose vectors lie along the last output axis, and threads on the first.
version: 1
rules:
  - name: depthwise convolution
    when: {rank: 5, summed_axes: 2}
    opts: [{op: UPCAST, axis: -3, first_of: [16, 8, 4]}, UNROLL -1 0, THREAD 0 all]
  - name: matrix product
    when: {rank: [3, 4], summed_axes: 1}
    opts: [{op: UPCAST, axis: -2, first_of: [16, 8, 4]}, {op: UPCAST, axis: -3, first_of: [4, 3, 2]}, THREAD 0 all]
  - name: row sums and matrix-vector products
    when: {rank: 2, summed_axes: 1}
    opts: [{op: UPCAST, axis: 0, first_of: [8, 4]}, {op: UNROLL, axis: -1, first_of: [4, 2]}, THREAD 0 all]
  - name: elementwise
    when: {rank: [1, 2, 3, 4], summed_axes: 0}
    opts: [{op: UPCAST, axis: -1, first_of: [16, 8, 4]}, THREAD 0 all]
