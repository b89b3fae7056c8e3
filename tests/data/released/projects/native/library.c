const char *compiled_as(void) { return HWCONFIG_VARIANT; }
