// c = a × b in float32, 4096 × 4096 × 4096, for gfx1100. It has been assembled, and never run.
//
// 32 × 32 work-groups of 128 threads each compute a 128 × 128 tile. A thread keeps one column, and goes down it
// four rows at a time: a's values are the same for the whole wave, so they come through scalar loads.
//   UNROLL   steps of k between two branches; it must divide 4096

#define N 4096
#define ROW (4 * N)

  .amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
  .text
  .globl matmul
  .p2align 8
  .type matmul, @function
matmul:                                      // s[0:1] the arguments, s2 and s3 the group's x and y, v0 the thread
  s_load_b128 s[4:7], s[0:1], 0              // c and a
  s_load_b64 s[8:9], s[0:1], 16              // b
  v_lshl_add_u32 v0, s2, 7, v0
  v_lshlrev_b32 v0, 2, v0                    // the column, in bytes
  s_mul_i32 s10, s3, 128 * ROW               // the row, in bytes
  s_add_u32 s11, s10, 128 * ROW              // and the tile's end
  s_waitcnt lgkmcnt(0)
.Lrows:
  s_add_u32 s12, s6, s10                     // s[12:13] walks along a's row
  s_addc_u32 s13, s7, 0
  v_mov_b32 v1, v0                           // v1 walks down b's column
  v_mov_b32 v4, 0
  v_mov_b32 v5, 0
  v_mov_b32 v6, 0
  v_mov_b32 v7, 0
  s_mov_b32 s14, N / UNROLL
.Lsum:
  .rept UNROLL
  global_load_b32 v2, v1, s[8:9]
  s_load_b32 s16, s[12:13], 0
  s_load_b32 s17, s[12:13], ROW
  s_load_b32 s18, s[12:13], 2 * ROW
  s_load_b32 s19, s[12:13], 3 * ROW
  s_waitcnt vmcnt(0) lgkmcnt(0)
  v_fmac_f32 v4, s16, v2
  v_fmac_f32 v5, s17, v2
  v_fmac_f32 v6, s18, v2
  v_fmac_f32 v7, s19, v2
  v_add_nc_u32 v1, ROW, v1
  s_add_u32 s12, s12, 4
  s_addc_u32 s13, s13, 0
  .endr
  s_sub_u32 s14, s14, 1
  s_cmp_lg_u32 s14, 0
  s_cbranch_scc1 .Lsum

  .irp sum, v4, v5, v6, v7
  v_add_nc_u32 v1, s10, v0
  global_store_b32 v1, \sum, s[4:5]
  s_add_u32 s10, s10, ROW
  .endr
  s_cmp_lg_u32 s10, s11
  s_cbranch_scc1 .Lrows
  s_endpgm

  .rodata
  .p2align 6
  .amdhsa_kernel matmul
    .amdhsa_kernarg_size 24
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_system_sgpr_workgroup_id_x 1
    .amdhsa_system_sgpr_workgroup_id_y 1
    .amdhsa_wavefront_size32 1
    .amdhsa_next_free_vgpr 8
    .amdhsa_next_free_sgpr 20
  .end_amdhsa_kernel
