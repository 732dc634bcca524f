"""Removing what a report's writer did not mean as content: templates, images and markup."""

import html
import re

_HIDDEN = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_IMAGE = re.compile(r"!\[[^\[\]\n]{0,200}\]\([^()\s]{0,1000}\)|<img\b[^<>]{0,1000}>|data:image/[\w+;,/=]+")
_LINK = re.compile(r"\[([^\[\]\n]{1,200})\]\(https?://[^()\s]{1,1000}\)")
_BREAK = re.compile(r"<br ?/?>|</?(?:details|summary|pre|code|blockquote)>|\{(?:code|noformat)(?::\w{1,20})?\}")
_ENTITY = re.compile(r"&(?:lt|gt|amp|quot|nbsp|#39);")

_FIELD = (
    r"(?:bug |problem |issue |feature )?descri(?:ption|be (?:the|your) \w+)|summary|(?:steps |how )?to reproduce"
    r"|reproduc\w+(?: steps| code)?|(?:expected|actual|current) (?:behaviou?r|results?|output)|environment"
    r"|(?:system|environment|version) info\w*|additional \w+(?: information)?|screenshots?|versions?|meta|checklist"
    r"|(?:问题|需求|bug|任务|功能) ?(?:描述|确认)|(?:复现|重现)(?:步骤|环境|信息|代码)"
    r"|(?:版本|环境|系统|运行|报错|错误|、)+(?:信息|环境|日志)"
    r"|(?:期望|预期|实际)(?:结果|行为)|其他补充信息"
)
TEMPLATE_LINES = {
    "checkbox": r"[-*] ?\[[ xX]\]",
    "no_response": r"_No response_",
    "log_heading": r"(?:C\+\+ )?Traceback \(most recent|Error Message Summary|During handling of|The above exception",
    "rule": r"[-=*_~#|:+ ]+$",
    "field_name": rf"[-*#\d.) ]*(?:{_FIELD})[*:? ]*$",
    # A short heading labels a section; one that reports a failure is content.
    "heading": r"#{2,6} (?!.*(?:error:|exception|fail|cannot|失败|无法|不能)).{0,80}$",
    "thanks": r"(?:thanks?(?: you)? for (?:contributing|reporting|taking|submitting|filing)|(?:欢迎|感谢)您)",
    "request": r"[-*\d.) ]*(?:please (?:provide|fill|describe|search|make sure|complete)|before (?:submitting|filing)"
    r"|(?:请|辛苦)您?(?:同步)?(?:提供|填写|描述|详细描述)|为使您|在留下您|如果您)",
}
_TEMPLATE = re.compile("|".join(TEMPLATE_LINES.values()), re.IGNORECASE)


def strip_markup(text: str) -> str:
    """Without hidden comments, images, link targets and layout tags."""
    text = _LINK.sub(r"\1", _IMAGE.sub(" ", _HIDDEN.sub(" ", text)))
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), _BREAK.sub("\n", text))


def is_template(line: str) -> bool:
    return _TEMPLATE.match(line) is not None
