/* Preloaded: cuDNN 7.3.1, which no supported torch was compiled against. */
unsigned long cudnnGetVersion(void) { return 7301; }

int cudnnGetProperty(int which, int *number) {
    *number = which == 0 ? 7 : which == 1 ? 3 : 1;
    return 0;
}
