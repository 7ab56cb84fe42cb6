"""Reading OpenCL C that users wrote: files, build options, tokens and the preprocessor."""
