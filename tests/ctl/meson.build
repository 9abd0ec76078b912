extended_description = custom_target('extended-description', input: 'description.json',
  output: 'embedded.c', command: embed)
executable('fluorod-ctl-extended', extended_description,
  objects: fluorod_ctl.extract_objects(ctl_sources), dependencies: [client, files_dep])
