// Asks the driver's compiler what it defines. Each answer is a line.

//// program
#define CLARION_QUOTE(x) #x
#define CLARION_EXPANDED(x) CLARION_QUOTE(x)
constant char clarion_answers[] = ""
$answers
;

kernel void clarion_answer(global char *out)
{
    for (int i = 0; i < sizeof clarion_answers && i < $room; ++i)
        out[i] = clarion_answers[i];
}

//// name
#ifdef $name
CLARION_EXPANDED(($question)) "\n"
#else
"\n"
#endif

//// test
#ifdef $name
#if $question
"1\n"
#else
"0\n"
#endif
#else
"\n"
#endif
