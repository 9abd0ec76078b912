foreach name : ['base', 'codec', 'endpoint', 'flags', 'header']
  test(name, executable('test-' + name, 'test_@0@.c'.format(name),
    c_args: '-Wno-unused-parameter', dependencies: [dialects, cmocka]), suite: 'proto')
endforeach
