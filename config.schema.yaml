# Made by scripts/write_schema.py. It checks keys and types; tinysweep itself checks the rest.
$schema: https://json-schema.org/draft/2020-12/schema
$defs:
  AttentionDef:
    additionalProperties: false
    properties:
      kernels:
        anyOf:
        - items:
            minimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      only:
        anyOf:
        - {$ref: '#/$defs/Only'}
        - {type: 'null'}
      rtol:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: candidates must also match the reference this closely on U(0,1) inputs
      quoted_gflops:
        anyOf:
        - additionalProperties:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [number, string]
          type: object
        - {type: 'null'}
      kind:
        anyOf:
        - enum: [attention]
        - {pattern: '^([aA][tT][tT][eE][nN][tT][iI][oO][nN])$', type: string}
        - {type: 'null'}
      batch:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
      heads:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
      kv_heads:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
        description: fewer than `heads`, for grouped queries
      length:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
      head_size:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
      causal:
        anyOf:
        - pattern: ^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[yY][eE][sS]|[nN][oO]|[oO][nN]|[oO][fF][fF])$
          type: [boolean, string]
        - {type: 'null'}
      dtype:
        anyOf:
        - enum: [float32, float16, bfloat16]
        - {pattern: '^([fF][lL][oO][aA][tT]32|[fF][lL][oO][aA][tT]16|[bB][fF][lL][oO][aA][tT]16|[fF][pP]32|[fF]32|[fF][lL][oO][aA][tT]|[sS][iI][nN][gG][lL][eE]|[fF][pP]16|[fF]16|[hH][aA][lL][fF]|[bB][fF]16)$',
          type: string}
        - {type: 'null'}
    type: object
  BeamDef:
    additionalProperties: false
    properties:
      only:
        anyOf:
        - {$ref: '#/$defs/StrategyOnly'}
        - {type: 'null'}
      seconds:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: for each distinct kernel
      total_seconds:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: 'instead: for a whole workload, shared by each kernel''s part of its time'
      cap_seconds:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: the most of `total_seconds` that one kernel may take
      as_long_as:
        anyOf:
        - {type: string}
        - {type: integer}
        - {type: 'null'}
        description: 'instead: for each kernel, the time that another strategy took'
      kind:
        anyOf:
        - enum: [beam]
        - {pattern: '^([bB][eE][aA][mM])$', type: string}
        - {type: 'null'}
      width:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
    type: object
  ConvDef:
    additionalProperties: false
    properties:
      kernels:
        anyOf:
        - items:
            minimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      only:
        anyOf:
        - {$ref: '#/$defs/Only'}
        - {type: 'null'}
      rtol:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: candidates must also match the reference this closely on U(0,1) inputs
      quoted_gflops:
        anyOf:
        - additionalProperties:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [number, string]
          type: object
        - {type: 'null'}
      kind:
        anyOf:
        - enum: [conv2d]
        - {pattern: '^([cC][oO][nN][vV]2[dD])$', type: string}
        - {type: 'null'}
      input:
        anyOf:
        - items:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
        description: NCHW
      weight:
        anyOf:
        - items:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
        description: OIHW
      stride:
        anyOf:
        - items:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      padding:
        anyOf:
        - items:
            minimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      dilation:
        anyOf:
        - items:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      groups:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
      output_layout:
        anyOf:
        - enum: [nchw, nhwc]
        - {pattern: '^([nN][cC][hH][wW]|[nN][hH][wW][cC])$', type: string}
        - {type: 'null'}
      dtype:
        anyOf:
        - enum: [float32, float16, bfloat16]
        - {pattern: '^([fF][lL][oO][aA][tT]32|[fF][lL][oO][aA][tT]16|[bB][fF][lL][oO][aA][tT]16|[fF][pP]32|[fF]32|[fF][lL][oO][aA][tT]|[sS][iI][nN][gG][lL][eE]|[fF][pP]16|[fF]16|[hH][aA][lL][fF]|[bB][fF]16)$',
          type: string}
        - {type: 'null'}
    type: object
  DefaultDef:
    additionalProperties: false
    properties:
      only:
        anyOf:
        - {$ref: '#/$defs/StrategyOnly'}
        - {type: 'null'}
      kind:
        anyOf:
        - enum: [default]
        - {pattern: '^([dD][eE][fF][aA][uU][lL][tT])$', type: string}
        - {type: 'null'}
    type: object
  DeviceDef:
    additionalProperties: false
    properties:
      target:
        anyOf:
        - {type: string}
        - {type: 'null'}
        description: a tinygrad DEV string
      threads:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
        - {pattern: '^([aA][lL][lL])$', type: string}
        description: the CPU's; unset is `all`
      cc:
        anyOf:
        - {type: string}
        - {type: 'null'}
      platform:
        anyOf:
        - {type: string}
        - {type: 'null'}
        description: 'OpenCL: a part of the platform''s name'
      image:
        anyOf:
        - pattern: ^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[yY][eE][sS]|[nN][oO]|[oO][nN]|[oO][fF][fF])$
          type: [boolean, string]
        - {type: 'null'}
        description: 'OpenCL: convolutions and matrix products read and write RGBA images'
      half:
        anyOf:
        - pattern: ^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[yY][eE][sS]|[nN][oO]|[oO][nN]|[oO][fF][fF])$
          type: [boolean, string]
        - {type: 'null'}
        description: those images hold float16
      no_locals:
        anyOf:
        - pattern: ^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[yY][eE][sS]|[nN][oO]|[oO][nN]|[oO][fF][fF])$
          type: [boolean, string]
        - {type: 'null'}
        description: 'OpenCL: generated kernels leave their local size open, and it is swept'
      index:
        anyOf:
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
        description: which card, where there are several
      simulate:
        anyOf:
        - pattern: ^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[yY][eE][sS]|[nN][oO]|[oO][nN]|[oO][fF][fF])$
          type: [boolean, string]
        - {type: 'null'}
        description: 'DSP: run under qemu, and count instructions'
      compile_only:
        anyOf:
        - pattern: ^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[yY][eE][sS]|[nN][oO]|[oO][nN]|[oO][fF][fF])$
          type: [boolean, string]
        - {type: 'null'}
        description: build every candidate, and run none
      arch:
        anyOf:
        - {type: string}
        - {type: 'null'}
        description: what a `compile_only` GPU is built for; unset is gfx1100 or sm_90
      auto:
        anyOf:
        - pattern: ^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[yY][eE][sS]|[nN][oO]|[oO][nN]|[oO][fF][fF])$
          type: [boolean, string]
        - {type: 'null'}
        description: 'whether `devices: auto` may pick it'
      slurm:
        anyOf:
        - {$ref: '#/$defs/SlurmDef'}
        - {type: 'null'}
    type: object
  FastvitDef:
    additionalProperties: false
    properties:
      kernels:
        anyOf:
        - items:
            minimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      only:
        anyOf:
        - {$ref: '#/$defs/Only'}
        - {type: 'null'}
      rtol:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: candidates must also match the reference this closely on U(0,1) inputs
      quoted_gflops:
        anyOf:
        - additionalProperties:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [number, string]
          type: object
        - {type: 'null'}
      kind:
        anyOf:
        - enum: [fastvit]
        - {pattern: '^([fF][aA][sS][tT][vV][iI][tT])$', type: string}
        - {type: 'null'}
      part:
        anyOf:
        - enum: [stage, block]
        - {pattern: '^([sS][tT][aA][gG][eE]|[bB][lL][oO][cC][kK])$', type: string}
        - {type: 'null'}
    type: object
  FigureSettings:
    additionalProperties: false
    properties:
      width:
        anyOf:
        - enum: [single, double]
        - {pattern: '^([sS][iI][nN][gG][lL][eE]|[dD][oO][uU][bB][lL][eE])$', type: string}
        - {type: 'null'}
        description: of a two-column paper
      font:
        anyOf:
        - {type: string}
        - {type: 'null'}
      font_size:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: points
      formats:
        anyOf:
        - items:
            anyOf:
            - enum: [pdf, png, svg]
            - {pattern: '^([pP][dD][fF]|[pP][nN][gG]|[sS][vV][gG]|\.[pP][dD][fF]|\.[pP][nN][gG]|\.[sS][vV][gG])$', type: string}
          type: array
        - enum: [pdf, png, svg]
        - {pattern: '^([pP][dD][fF]|[pP][nN][gG]|[sS][vV][gG]|\.[pP][dD][fF]|\.[pP][nN][gG]|\.[sS][vV][gG])$', type: string}
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
    type: object
  GgufDef:
    additionalProperties: false
    properties:
      kernels:
        anyOf:
        - items:
            minimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      only:
        anyOf:
        - {$ref: '#/$defs/Only'}
        - {type: 'null'}
      rtol:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: candidates must also match the reference this closely on U(0,1) inputs
      quoted_gflops:
        anyOf:
        - additionalProperties:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [number, string]
          type: object
        - {type: 'null'}
      kind:
        anyOf:
        - enum: [gguf]
        - {pattern: '^([gG][gG][uU][fF])$', type: string}
        - {type: 'null'}
      path:
        anyOf:
        - {format: path, type: string}
        - {type: 'null'}
      context:
        anyOf:
        - pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
        description: positions in the cache; never more than the model was trained for
      model:
        anyOf:
        - enum: [llama_135m, llama_1b]
        - {pattern: '^([lL][lL][aA][mM][aA]_135[mM]|[lL][lL][aA][mM][aA]_1[bB])$', type: string}
        - {type: 'null'}
        description: or a built-in
      type:
        anyOf:
        - enum: [F16, BF16, Q8_0, Q4_0]
        - {pattern: ^(F16|BF16|Q8_0|Q4_0)$, type: string}
        - {type: 'null'}
        description: of a built-in's weights
      is_prompt:
        anyOf:
        - pattern: ^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[yY][eE][sS]|[nN][oO]|[oO][nN]|[oO][fF][fF])$
          type: [boolean, string]
        - {type: 'null'}
        description: each such workload gets a twin that has this, named NAME.prompt
    type: object
  JitDef:
    additionalProperties: false
    properties:
      kernels:
        anyOf:
        - items:
            minimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      only:
        anyOf:
        - {$ref: '#/$defs/Only'}
        - {type: 'null'}
      rtol:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: candidates must also match the reference this closely on U(0,1) inputs
      quoted_gflops:
        anyOf:
        - additionalProperties:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [number, string]
          type: object
        - {type: 'null'}
      kind:
        anyOf:
        - enum: [jit]
        - {pattern: '^([jJ][iI][tT])$', type: string}
        - {type: 'null'}
      path:
        anyOf:
        - {format: path, type: string}
        - {type: 'null'}
        description: from `tinysweep.capture`, or a pickled TinyJit
    type: object
  LibraryDef:
    additionalProperties: false
    properties:
      only:
        anyOf:
        - {$ref: '#/$defs/StrategyOnly'}
        - {type: 'null'}
      seconds:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: for each distinct kernel
      total_seconds:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: 'instead: for a whole workload, shared by each kernel''s part of its time'
      cap_seconds:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: the most of `total_seconds` that one kernel may take
      as_long_as:
        anyOf:
        - {type: string}
        - {type: integer}
        - {type: 'null'}
        description: 'instead: for each kernel, the time that another strategy took'
      kind:
        anyOf:
        - enum: [library]
        - {pattern: '^([lL][iI][bB][rR][aA][rR][yY])$', type: string}
        - {type: 'null'}
      configs:
        anyOf:
        - items: {type: string}
          type: array
        - {type: string}
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
        description: only these, as the tables name them
      fuse:
        anyOf:
        - pattern: ^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[yY][eE][sS]|[nN][oO]|[oO][nN]|[oO][fF][fF])$
          type: [boolean, string]
        - {type: 'null'}
        description: also try regions of several kernels
    type: object
  LocalSizesDef:
    additionalProperties: false
    properties:
      only:
        anyOf:
        - {$ref: '#/$defs/StrategyOnly'}
        - {type: 'null'}
      seconds:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: for each distinct kernel
      total_seconds:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: 'instead: for a whole workload, shared by each kernel''s part of its time'
      cap_seconds:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: the most of `total_seconds` that one kernel may take
      as_long_as:
        anyOf:
        - {type: string}
        - {type: integer}
        - {type: 'null'}
        description: 'instead: for each kernel, the time that another strategy took'
      kind:
        anyOf:
        - enum: [local_sizes]
        - {pattern: '^([lL][oO][cC][aA][lL]_[sS][iI][zZ][eE][sS])$', type: string}
        - {type: 'null'}
      opts:
        anyOf:
        - items: {type: string}
          type: array
        - {type: string}
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
        description: or `default`
      local_size:
        anyOf:
        - items:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
        description: only this one
    type: object
  MatmulDef:
    additionalProperties: false
    properties:
      kernels:
        anyOf:
        - items:
            minimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      only:
        anyOf:
        - {$ref: '#/$defs/Only'}
        - {type: 'null'}
      rtol:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: candidates must also match the reference this closely on U(0,1) inputs
      quoted_gflops:
        anyOf:
        - additionalProperties:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [number, string]
          type: object
        - {type: 'null'}
      kind:
        anyOf:
        - enum: [matmul]
        - {pattern: '^([mM][aA][tT][mM][uU][lL])$', type: string}
        - {type: 'null'}
      m:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
      n:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
      k:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
      sizes:
        anyOf:
        - items:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
        description: one workload for each, which fills whichever of m, n and k are left out
      batch:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
      dtype:
        anyOf:
        - enum: [float32, float16, bfloat16]
        - {pattern: '^([fF][lL][oO][aA][tT]32|[fF][lL][oO][aA][tT]16|[bB][fF][lL][oO][aA][tT]16|[fF][pP]32|[fF]32|[fF][lL][oO][aA][tT]|[sS][iI][nN][gG][lL][eE]|[fF][pP]16|[fF]16|[hH][aA][lL][fF]|[bB][fF]16)$',
          type: string}
        - {type: 'null'}
      b_dtype:
        anyOf:
        - enum: [float32, float16, bfloat16]
        - {pattern: '^([fF][lL][oO][aA][tT]32|[fF][lL][oO][aA][tT]16|[bB][fF][lL][oO][aA][tT]16|[fF][pP]32|[fF]32|[fF][lL][oO][aA][tT]|[sS][iI][nN][gG][lL][eE]|[fF][pP]16|[fF]16|[hH][aA][lL][fF]|[bB][fF]16)$',
          type: string}
        - {type: 'null'}
      transpose_a:
        anyOf:
        - pattern: ^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[yY][eE][sS]|[nN][oO]|[oO][nN]|[oO][fF][fF])$
          type: [boolean, string]
        - {type: 'null'}
        description: the operand is stored transposed
      transpose_b:
        anyOf:
        - pattern: ^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[yY][eE][sS]|[nN][oO]|[oO][nN]|[oO][fF][fF])$
          type: [boolean, string]
        - {type: 'null'}
      size:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
        description: this one's place among `sizes`
    type: object
  MobilenetDef:
    additionalProperties: false
    properties:
      kernels:
        anyOf:
        - items:
            minimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      only:
        anyOf:
        - {$ref: '#/$defs/Only'}
        - {type: 'null'}
      rtol:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: candidates must also match the reference this closely on U(0,1) inputs
      quoted_gflops:
        anyOf:
        - additionalProperties:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [number, string]
          type: object
        - {type: 'null'}
      kind:
        anyOf:
        - enum: [mobilenet]
        - {pattern: '^([mM][oO][bB][iI][lL][eE][nN][eE][tT])$', type: string}
        - {type: 'null'}
    type: object
  Only:
    additionalProperties: false
    properties:
      devices:
        anyOf:
        - items:
            anyOf:
            - {type: string}
            - {type: integer}
          type: array
        - {type: string}
        - {type: integer}
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      targets:
        anyOf:
        - items: {type: string}
          type: array
        - {type: string}
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
        description: tinygrad's device names
    type: object
  OnnxDef:
    additionalProperties: false
    properties:
      kernels:
        anyOf:
        - items:
            minimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      only:
        anyOf:
        - {$ref: '#/$defs/Only'}
        - {type: 'null'}
      rtol:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: candidates must also match the reference this closely on U(0,1) inputs
      quoted_gflops:
        anyOf:
        - additionalProperties:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [number, string]
          type: object
        - {type: 'null'}
      kind:
        anyOf:
        - enum: [onnx]
        - {pattern: '^([oO][nN][nN][xX])$', type: string}
        - {type: 'null'}
      path:
        anyOf:
        - {format: path, type: string}
        - {type: 'null'}
      shapes:
        anyOf:
        - additionalProperties:
            anyOf:
            - items:
                minimum: 0
                pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
                type: [integer, string]
              type: array
            - minimum: 0
              pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
              type: [integer, string]
            - {pattern: '[,x×]', type: string}
            - {pattern: '^ *([0-9]+) *\.\. *([0-9]+) *$', type: string}
          type: object
        - {type: 'null'}
      inputs:
        anyOf:
        - {format: path, type: string}
        - {type: 'null'}
        description: an .npz of real inputs, by name
      ranged:
        anyOf:
        - items:
            anyOf:
            - {type: string}
            - exclusiveMinimum: 0
              pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
              type: [integer, string]
          type: array
        - {type: string}
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
        description: the dimension that `shapes` gives as 1..512, and those ends
      lengths:
        anyOf:
        - items:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
        description: 'of that range: where a plan of its own ends. By default at 16, 32, 64, ...'
      stretch:
        anyOf:
        - items:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
        description: this one's share of the range
    type: object
  OptList:
    anyOf:
    - additionalProperties: false
      properties:
        opts:
          anyOf:
          - items: {type: string}
            type: array
          - {type: string}
          - {pattern: '[,x×]', type: string}
          - {type: 'null'}
        stage_local:
          anyOf:
          - pattern: ^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[yY][eE][sS]|[nN][oO]|[oO][nN]|[oO][fF][fF])$
            type: [boolean, string]
          - {type: 'null'}
        only:
          anyOf:
          - {$ref: '#/$defs/Only'}
          - {type: 'null'}
      type: object
    - items: {type: string}
      type: [array, string]
  OptsDef:
    additionalProperties: false
    properties:
      only:
        anyOf:
        - {$ref: '#/$defs/StrategyOnly'}
        - {type: 'null'}
      kind:
        anyOf:
        - enum: [opts]
        - {pattern: '^([oO][pP][tT][sS])$', type: string}
        - {type: 'null'}
      configs:
        anyOf:
        - additionalProperties: {$ref: '#/$defs/OptList'}
          type: object
        - {type: 'null'}
      stage_local:
        anyOf:
        - pattern: ^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[yY][eE][sS]|[nN][oO]|[oO][nN]|[oO][fF][fF])$
          type: [boolean, string]
        - {type: 'null'}
    type: object
  PythonDef:
    additionalProperties: false
    properties:
      kernels:
        anyOf:
        - items:
            minimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      only:
        anyOf:
        - {$ref: '#/$defs/Only'}
        - {type: 'null'}
      rtol:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: candidates must also match the reference this closely on U(0,1) inputs
      quoted_gflops:
        anyOf:
        - additionalProperties:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [number, string]
          type: object
        - {type: 'null'}
      kind:
        anyOf:
        - enum: [python]
        - {pattern: '^([pP][yY][tT][hH][oO][nN])$', type: string}
        - {type: 'null'}
      path:
        anyOf:
        - {format: path, type: string}
        - {type: 'null'}
      function:
        anyOf:
        - {type: string}
        - {type: 'null'}
      reference:
        anyOf:
        - {type: string}
        - {type: 'null'}
        description: a function that returns the expected outputs as NumPy arrays
      files:
        anyOf:
        - items: {format: path, type: string}
          type: array
        - {format: path, type: string}
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
        description: whatever else it reads, so that an edit to them reruns it
    type: object
  RulesDef:
    additionalProperties: false
    properties:
      only:
        anyOf:
        - {$ref: '#/$defs/StrategyOnly'}
        - {type: 'null'}
      kind:
        anyOf:
        - enum: [rules]
        - {pattern: '^([rR][uU][lL][eE][sS])$', type: string}
        - {type: 'null'}
      path:
        anyOf:
        - {format: path, type: string}
        - {type: 'null'}
      shipped:
        anyOf:
        - enum: [cpu, cuda, dsp]
        - {pattern: '^([cC][pP][uU]|[cC][uU][dD][aA]|[dD][sS][pP])$', type: string}
        - {type: 'null'}
    type: object
  SearchDef:
    additionalProperties: false
    properties:
      only:
        anyOf:
        - {$ref: '#/$defs/StrategyOnly'}
        - {type: 'null'}
      seconds:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: for each distinct kernel
      total_seconds:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: 'instead: for a whole workload, shared by each kernel''s part of its time'
      cap_seconds:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: the most of `total_seconds` that one kernel may take
      as_long_as:
        anyOf:
        - {type: string}
        - {type: integer}
        - {type: 'null'}
        description: 'instead: for each kernel, the time that another strategy took'
      kind:
        anyOf:
        - enum: [search]
        - {pattern: '^([sS][eE][aA][rR][cC][hH])$', type: string}
        - {type: 'null'}
      seed:
        anyOf:
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
      method:
        anyOf:
        - enum: [guided, survey, random]
        - {pattern: '^([gG][uU][iI][dD][eE][dD]|[sS][uU][rR][vV][eE][yY]|[rR][aA][nN][dD][oO][mM])$', type: string}
        - {type: 'null'}
    type: object
  SlurmDef:
    additionalProperties: false
    properties:
      partition:
        anyOf:
        - {type: string}
        - type: [array, number]
        - {type: 'null'}
      gpus:
        anyOf:
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
        description: unset is 1 for a GPU's target, and otherwise 0
      gpu_model:
        anyOf:
        - {type: string}
        - {type: number}
        - {type: 'null'}
      constraint:
        anyOf:
        - {type: string}
        - type: [array, number]
        - {type: 'null'}
      account:
        anyOf:
        - {type: string}
        - type: [array, number]
        - {type: 'null'}
      qos:
        anyOf:
        - {type: string}
        - type: [array, number]
        - {type: 'null'}
      cpus:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
        description: for jobs that time nothing; the others take the whole node
      memory_gb:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: for each job; unset follows the workload's size
      minutes:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
        description: for each job; unset follows its budget
    type: object
  SourceDef:
    additionalProperties: false
    properties:
      only:
        anyOf:
        - {$ref: '#/$defs/StrategyOnly'}
        - {type: 'null'}
      kind:
        anyOf:
        - enum: [source]
        - {pattern: '^([sS][oO][uU][rR][cC][eE])$', type: string}
        - {type: 'null'}
      path:
        anyOf:
        - {format: path, type: string}
        - {type: 'null'}
      entry:
        anyOf:
        - {type: string}
        - {type: 'null'}
      params:
        anyOf:
        - additionalProperties:
            anyOf:
            - items:
                anyOf:
                - pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
                  type: [integer, string]
                - pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
                  type: [number, string]
                - {type: string}
                - {type: boolean}
              type: array
            - pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
              type: [integer, string]
            - pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
              type: [number, string]
            - {type: string}
            - {type: boolean}
            - {pattern: '[,x×]', type: string}
          type: object
        - {type: 'null'}
      global_size:
        anyOf:
        - items:
            anyOf:
            - exclusiveMinimum: 0
              pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
              type: [integer, string]
            - {type: string}
          type: array
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: string}
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      local_size:
        anyOf:
        - items:
            anyOf:
            - exclusiveMinimum: 0
              pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
              type: [integer, string]
            - {type: string}
          type: array
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: string}
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      shared_bytes:
        anyOf:
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: string}
        - {type: 'null'}
      images:
        anyOf:
        - additionalProperties:
            anyOf:
            - items:
                anyOf:
                - exclusiveMinimum: 0
                  pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
                  type: [integer, string]
                - {type: string}
              type: array
            - exclusiveMinimum: 0
              pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
              type: [integer, string]
            - {type: string}
            - {pattern: '[,x×]', type: string}
          type: object
        - {type: 'null'}
        description: 'buffer: height and width'
      threaded:
        anyOf:
        - pattern: ^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[yY][eE][sS]|[nN][oO]|[oO][nN]|[oO][fF][fF])$
          type: [boolean, string]
        - {type: 'null'}
      arithmetic:
        anyOf:
        - enum: [plain, strassen, split, int8_activations]
        - {pattern: '^([pP][lL][aA][iI][nN]|[sS][tT][rR][aA][sS][sS][eE][nN]|[sS][pP][lL][iI][tT]|[iI][nN][tT]8_[aA][cC][tT][iI][vV][aA][tT][iI][oO][nN][sS])$',
          type: string}
        - {type: 'null'}
      region:
        anyOf:
        - items:
            minimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
        description: the kernels that it replaces together
    type: object
  StrategyOnly:
    additionalProperties: false
    properties:
      devices:
        anyOf:
        - items:
            anyOf:
            - {type: string}
            - {type: integer}
          type: array
        - {type: string}
        - {type: integer}
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      targets:
        anyOf:
        - items: {type: string}
          type: array
        - {type: string}
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
        description: tinygrad's device names
      workloads:
        anyOf:
        - items:
            anyOf:
            - {type: string}
            - {type: integer}
          type: array
        - {type: string}
        - {type: integer}
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      kernels:
        anyOf:
        - items:
            minimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
    type: object
  ThneedDef:
    additionalProperties: false
    properties:
      kernels:
        anyOf:
        - items:
            minimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      only:
        anyOf:
        - {$ref: '#/$defs/Only'}
        - {type: 'null'}
      rtol:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: candidates must also match the reference this closely on U(0,1) inputs
      quoted_gflops:
        anyOf:
        - additionalProperties:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [number, string]
          type: object
        - {type: 'null'}
      kind:
        anyOf:
        - enum: [thneed]
        - {pattern: '^([tT][hH][nN][eE][eE][dD])$', type: string}
        - {type: 'null'}
      path:
        anyOf:
        - {format: path, type: string}
        - {type: 'null'}
      inputs:
        anyOf:
        - {format: path, type: string}
        - {type: 'null'}
        description: an .npz of real inputs, by name
      float32:
        anyOf:
        - pattern: ^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[yY][eE][sS]|[nN][oO]|[oO][nN]|[oO][fF][fF])$
          type: [boolean, string]
        - {type: 'null'}
        description: for images whose precision the file leaves open
    type: object
  TimingSettings:
    additionalProperties: false
    properties:
      timeout_s:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: one candidate's compile, or one launch
      cache:
        anyOf:
        - enum: [warm, cold]
        - {pattern: '^([wW][aA][rR][mM]|[cC][oO][lL][dD])$', type: string}
        - {type: 'null'}
      final_seconds:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: for the interleaved rounds of one kernel, once each contender has its fewest samples
      memory_gb:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: for the whole run; unset is 80% of the machine's
    type: object
  TorchDef:
    additionalProperties: false
    properties:
      kernels:
        anyOf:
        - items:
            minimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [integer, string]
          type: array
        - minimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
      only:
        anyOf:
        - {$ref: '#/$defs/Only'}
        - {type: 'null'}
      rtol:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [number, string]
        - {type: 'null'}
        description: candidates must also match the reference this closely on U(0,1) inputs
      quoted_gflops:
        anyOf:
        - additionalProperties:
            exclusiveMinimum: 0
            pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
            type: [number, string]
          type: object
        - {type: 'null'}
      kind:
        anyOf:
        - enum: [torch]
        - {pattern: '^([tT][oO][rR][cC][hH])$', type: string}
        - {type: 'null'}
      path:
        anyOf:
        - {format: path, type: string}
        - {type: 'null'}
        description: a .pt2 from `torch.export.save`, or a .py
      function:
        anyOf:
        - {type: string}
        - {type: 'null'}
        description: 'of a .py: it returns a module and its example inputs'
      files:
        anyOf:
        - items: {format: path, type: string}
          type: array
        - {format: path, type: string}
        - {pattern: '[,x×]', type: string}
        - {type: 'null'}
        description: whatever else a .py reads, so that an edit to them reruns it
      model:
        anyOf:
        - enum: [minilm, bert_base, vit_b16, fastvit_t8, resnet50]
        - {pattern: '^([mM][iI][nN][iI][lL][mM]|[bB][eE][rR][tT]_[bB][aA][sS][eE]|[vV][iI][tT]_[bB]16|[fF][aA][sS][tT][vV][iI][tT]_[tT]8|[rR][eE][sS][nN][eE][tT]50)$',
          type: string}
        - {type: 'null'}
        description: or a built-in
      dtype:
        anyOf:
        - enum: [float32, float16, bfloat16]
        - {pattern: '^([fF][lL][oO][aA][tT]32|[fF][lL][oO][aA][tT]16|[bB][fF][lL][oO][aA][tT]16|[fF][pP]32|[fF]32|[fF][lL][oO][aA][tT]|[sS][iI][nN][gG][lL][eE]|[fF][pP]16|[fF]16|[hH][aA][lL][fF]|[bB][fF]16)$',
          type: string}
        - {type: 'null'}
        description: of a built-in
      batch:
        anyOf:
        - exclusiveMinimum: 0
          pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
          type: [integer, string]
        - {type: 'null'}
        description: of a built-in
    type: object
additionalProperties: false
properties:
  out:
    anyOf:
    - {format: path, type: string}
    - {type: number}
    - {type: 'null'}
  devices:
    anyOf:
    - items:
        anyOf:
        - {type: string}
        - {type: integer}
      type: array
    - {type: string}
    - {type: integer}
    - {pattern: '[,x×]', type: string}
    - {type: 'null'}
  workloads:
    anyOf:
    - items:
        anyOf:
        - {type: string}
        - {type: integer}
      type: array
    - {type: string}
    - {type: integer}
    - {pattern: '[,x×]', type: string}
    - {type: 'null'}
  strategies:
    anyOf:
    - items:
        anyOf:
        - {type: string}
        - {type: integer}
      type: array
    - {type: string}
    - {type: integer}
    - {pattern: '[,x×]', type: string}
    - {type: 'null'}
  budget:
    anyOf:
    - minimum: 0
      pattern: ^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$
      type: [number, string]
    - {type: 'null'}
    description: for all strategies, on each workload and device, in place of their own
  timing:
    anyOf:
    - {$ref: '#/$defs/TimingSettings'}
    - {type: 'null'}
  figures:
    anyOf:
    - {$ref: '#/$defs/FigureSettings'}
    - {type: 'null'}
  device_defs:
    anyOf:
    - additionalProperties: {$ref: '#/$defs/DeviceDef'}
      type: object
    - {type: 'null'}
  workload_defs:
    anyOf:
    - additionalProperties:
        anyOf:
        - {$ref: '#/$defs/MatmulDef'}
        - {$ref: '#/$defs/ConvDef'}
        - {$ref: '#/$defs/AttentionDef'}
        - {$ref: '#/$defs/FastvitDef'}
        - {$ref: '#/$defs/MobilenetDef'}
        - {$ref: '#/$defs/PythonDef'}
        - {$ref: '#/$defs/OnnxDef'}
        - {$ref: '#/$defs/TorchDef'}
        - {$ref: '#/$defs/GgufDef'}
        - {$ref: '#/$defs/JitDef'}
        - {$ref: '#/$defs/ThneedDef'}
      type: object
    - {type: 'null'}
  strategy_defs:
    anyOf:
    - additionalProperties:
        anyOf:
        - {$ref: '#/$defs/DefaultDef'}
        - {$ref: '#/$defs/OptsDef'}
        - {$ref: '#/$defs/RulesDef'}
        - {$ref: '#/$defs/BeamDef'}
        - {$ref: '#/$defs/SearchDef'}
        - {$ref: '#/$defs/LibraryDef'}
        - {$ref: '#/$defs/LocalSizesDef'}
        - {$ref: '#/$defs/SourceDef'}
      type: object
    - {type: 'null'}
type: object
