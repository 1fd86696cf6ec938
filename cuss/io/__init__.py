"""Arrays from and to users' files."""

from cuss.io.atomic import check_writable, replacing
from cuss.io.files import FORMATS, check_output, load, save
from cuss.io.text import write_text

__all__ = ["FORMATS", "check_output", "check_writable", "load", "replacing", "save", "write_text"]
