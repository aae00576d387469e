# For the Hexagon DSP, on channels stored in innermost blocks of 32. The first two are for one particular MobileNetV2.
version: 1
rules:
  - name: kernel 0
    when: {kernel: 0}
    opts: [UPCAST 2 32, UPCAST 1 4]
  - name: kernel 65
    when: {kernel: 65}
    opts: [UNROLL 0 4, UPCAST 0 8]
  - name: depthwise 3x3
    when: {ends_with: [32, 3, 3]}
    opts: [UNROLL -2 0, UNROLL -1 0, UPCAST -3 0, {op: UPCAST, axis: -4, first_of: 4}]
  - name: pointwise, rank 3
    when: {rank: 3, sizes: {1: 32}}
    opts: [UNROLL 0 8, UPCAST 1 32, {op: UPCAST, axis: 0, first_of: 4}]
  - name: pointwise, rank 4
    when: {rank: 4, sizes: {2: 32}}
    opts: [UNROLL 0 8, UPCAST 2 32, {op: UPCAST, axis: 1, first_of: 4}]
  - name: elementwise
    when: {rank: 1}
    opts: [{op: UPCAST, axis: 0, first_of: [128, 64, 32]}]
