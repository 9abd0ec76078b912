fluorod_sim = executable('fluorod-sim',
  'anatomy.c', 'defects.c', 'generator.c', 'layer.c', 'main.c', 'modes.c', 'noise.c', 'options.c',
  'panel.c', 'saving.c', 'scan.c', 'scene.c', 'scintillator.c', 'sending.c', 'simulator.c',
  # The first two let the row loops be vectorised. Option readers share one signature.
  c_args: ['-fno-math-errno', '-fno-trapping-math', '-Wno-unused-parameter'],
  override_options: ['optimization=3'],
  dependencies: [libfluorod_dep, files_dep, wire],
  install_rpath: '$ORIGIN' / '..' / get_option('libdir'),
  install: true)
