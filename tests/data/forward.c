/* A stand-in for a Windows program, such as cl.exe, that tests/wine.py answers for. Wine can start
 * a Linux program but cannot wait for it, so the two talk through files in C:\calls.
 * A request holds the current folder, the variable CL, this program and its arguments, each ended
 * by a zero byte.
 * A reply holds the exit status as one byte, and then the output. */
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

int main(int count, char **arguments) {
    char folder[MAX_PATH], program[MAX_PATH], draft[64], request[64], reply[64];
    sprintf(draft, "C:\\calls\\%lu.draft", GetCurrentProcessId());
    sprintf(request, "C:\\calls\\%lu.request", GetCurrentProcessId());
    sprintf(reply, "C:\\calls\\%lu.reply", GetCurrentProcessId());
    GetCurrentDirectoryA(sizeof folder, folder);
    GetModuleFileNameA(NULL, program, sizeof program);

    FILE *file = fopen(draft, "wb");
    fprintf(file, "%s%c%s%c%s%c", folder, 0, getenv("CL") ? getenv("CL") : "", 0, program, 0);
    for (int i = 1; i < count; i++)
        fprintf(file, "%s%c", arguments[i], 0);
    fclose(file);
    rename(draft, request);

    while (!(file = fopen(reply, "rb")))
        Sleep(10);
    int status = fgetc(file);
    for (int c; (c = fgetc(file)) != EOF;)
        putchar(c);
    fclose(file);
    remove(reply);
    return status;
}
