foreach name : ['bottleneck', 'census', 'trace']
  test(name, executable('test-' + name, 'test_' + name + '.c',
    c_args: '-Wno-unused-parameter', dependencies: [daemon_parts, cmocka]), suite: 'daemon')
endforeach
