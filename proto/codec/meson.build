lz4 = dependency('liblz4', version: '>= 1.9.3')

# shuffle.h picks among these at run time.
shuffler_flags = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  shuffler_flags += {'avx2': ['-mavx2'], 'avx512': ['-mavx512bw']}
endif
# With a check around each access, the unrolled loops take up to 15 times as long to compile.
loops = get_option('b_sanitize').contains('address') ? ['-DFL_KEEP_LOOPS'] : []
shufflers = []
foreach name, flags : shuffler_flags
  shufflers += static_library('shuffle_' + name, 'shuffle.c',
    c_args: ['-DFL_ISA=' + name, flags, loops], dependencies: base, gnu_symbol_visibility: 'hidden')
endforeach

codec = declare_dependency(
  dependencies: [base, lz4],
  link_with: static_library('codec', 'decode.c', 'encode.c',
    link_with: shufflers, dependencies: [base, lz4], gnu_symbol_visibility: 'hidden'))
