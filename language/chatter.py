"""Tells small talk from a message that says something."""

import re

_LONGEST = 200  # characters

# "Yes" and "no" are missing on purpose: they answer a question.
_PLEASANTRY = re.compile(
    r"(?:(?:ok(?:ay)?|kk?|al+ ?right|sure(?: thing)?|cool|great|nice|perfect|awesome|excellent|wonderful|lovely"
    r"|(?:many )?thanks?(?: you)?(?: (?:so|very) much| a lot| again)?(?: for (?:your|the) (?:help|time))?|thx|ty|cheers"
    r"|(?:that )?(?:sounds|looks) (?:good|great|fine)(?: to me)?|(?:that )?makes sense|got it|gotcha|i see|will do"
    r"|understood|noted|no (?:problem|worries)|np|you(?:re| are) welcome|my pleasure|of course|(?:happy|glad) to help"
    r"|(?:i )?appreciate it|much appreciated|(?:hi|hello|hey)(?: there| again| all| everyone)?|how are you(?: today)?"
    r"|good (?:morning|afternoon|evening|night)|(?:good)?bye|see you(?: later| soon)?|take care|you too"
    r"|have a (?:good|great|nice) (?:day|one|weekend)|(?:ha){2,5}|lol|hm+|oh|ah|wow"
    r"|好的|谢谢你?|你好|您好|收到|明白了?|再见|gracias|merci|danke|hola) )*+"
)


def is_chatter(text: str) -> bool:
    """Whether a message is only a pleasantry or an acknowledgement."""
    if len(text) > _LONGEST:
        return False
    words = re.findall(r"\w+|[👎❌]", re.sub("['’]", "", text.casefold()))
    return bool(_PLEASANTRY.fullmatch("".join(f"{word} " for word in words)))
