"""From recorded instructions to OpenCL C. Pure: nothing here touches a device."""
