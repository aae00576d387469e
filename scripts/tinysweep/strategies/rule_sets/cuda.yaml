# For NVIDIA GPUs: neighbouring threads take neighbouring vectors, and a long sum with few outputs is shared by a warp.
version: 1
rules:
  - name: depthwise convolution
    when: {rank: 5, summed_axes: 2}
    opts:
      - {op: UPCAST, axis: -4, first_of: [4, 2]}
      - UNROLL -1 0
      - {op: LOCAL, axis: -3, first_of: [32, 16, 8, 7, 4]}
      - {op: LOCAL, axis: -4, first_of: [4, 2]}
  - name: matrix product
    when: {rank: [3, 4], summed_axes: 1}
    opts:
      - {op: UPCAST, axis: -2, first_of: [4, 2]}
      - {op: UPCAST, axis: -3, first_of: [4, 2]}
      - {op: UNROLL, axis: -1, first_of: [8, 4, 2]}
      - {op: LOCAL, axis: -2, first_of: [16, 8, 4]}
      - {op: LOCAL, axis: -3, first_of: [8, 4, 2]}
  - name: row sums and matrix-vector products
    when: {rank: 2, summed_axes: 1}
    opts: [{op: UNROLL, axis: -1, first_of: [4, 2]}, {op: GROUP, axis: -1, first_of: [32, 16, 8]}]
  - name: elementwise
    when: {rank: [1, 2, 3, 4], summed_axes: 0}
    opts: [{op: UPCAST, axis: -1, first_of: [4, 2]}, {op: LOCAL, axis: -1, first_of: [128, 64, 32, 16]}]
