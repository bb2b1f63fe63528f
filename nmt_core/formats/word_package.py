"""Reads and writes the zip container of a Word document, within size limits."""

import io
import re
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePosixPath
from urllib.parse import unquote
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from lxml import etree

from nmt_core.errors import UserError
from nmt_core.fileio.archives import open_zip
from nmt_core.formats.documents import DocumentSource
from nmt_core.formats.markup import Element

MAX_PACKAGE_BYTES = 500_000_000  # of all members, decompressed
MAX_XML_BYTES = 50_000_000  # of the parts that have text
MAX_XML_NODES = 2_000_000  # tags and attributes, which take up to 300 bytes of memory each

_CONTENT_TYPES_NAME = "[content_types].xml"
_TEXT_CONTENT_TYPE = re.compile(
    r".*\.wordprocessingml\.(?:document\.main|header|footer|footnotes|endnotes|comments)\+xml"
)


class WordPackage:
    """The parsed XML `parts` that have text, by member name."""

    def __init__(self, source: DocumentSource) -> None:
        self._source = source
        self._byte_count = self._node_count = 0
        with self._open_archive() as archive:
            members = {member.filename.lower(): member for member in archive.infolist()}
            if any(m.compress_type not in {ZIP_STORED, ZIP_DEFLATED} for m in members.values()):
                raise BadZipFile("a member has a compression method other than Deflate")
            if len(members) < len(archive.infolist()):
                raise BadZipFile("two members have the same name")
            if _CONTENT_TYPES_NAME not in members:
                raise BadZipFile("it has no [Content_Types].xml")
            package_size = sum(member.file_size for member in members.values())
            self._source.check_limit(package_size, MAX_PACKAGE_BYTES, "bytes when decompressed")
            content_types = self._parse_part(archive, members.pop(_CONTENT_TYPES_NAME))
            self.parts = {
                members[name].filename: self._parse_part(archive, members[name])
                for name in _select_text_parts(content_types, list(members))
            }
            if not any(etree.QName(root).localname == "document" for root in self.parts.values()):
                raise BadZipFile("it has no main document part")

    def write_package(self, changed_parts: Mapping[str, Element]) -> bytes:
        """Return the package with `changed_parts` serialized. All other members are copied."""
        if not changed_parts:
            return self._source.content
        buffer = io.BytesIO()
        with self._open_archive() as archive, ZipFile(buffer, "w") as output:
            for member in archive.infolist():
                copy = ZipInfo(member.filename, member.date_time)
                copy.compress_type, copy.external_attr = member.compress_type, member.external_attr
                with output.open(copy, "w") as writer:
                    if member.filename in changed_parts:
                        tree = changed_parts[member.filename].getroottree()
                        tree.write(writer, encoding="UTF-8", xml_declaration=True, standalone=True)
                    else:
                        with archive.open(member) as reader:
                            shutil.copyfileobj(reader, writer)
        return buffer.getvalue()

    @contextmanager
    def _open_archive(self) -> Iterator[ZipFile]:
        try:
            with open_zip(self._source.path, self._source.content) as archive:
                yield archive
        except UserError:
            raise
        except (
            BadZipFile,
            EOFError,
            RuntimeError,  # an encrypted member or an unknown zip feature
            ValueError,  # an invalid offset or name
            zlib.error,
            etree.XMLSyntaxError,
        ) as error:
            raise UserError(
                f"{self._source.path} is not a valid Word document: {error}. "
                "Save it again as .docx, without a password."
            ) from None

    def _parse_part(self, archive: ZipFile, member: ZipInfo) -> Element:
        self._byte_count += member.file_size
        self._source.check_limit(self._byte_count, MAX_XML_BYTES, "bytes of XML")
        with archive.open(member) as reader:
            content = reader.read(member.file_size + 1)
        self._node_count += content.count(b"<") + content.count(b"=")
        self._source.check_limit(self._node_count, MAX_XML_NODES, "XML tags and attributes")
        parser = etree.XMLParser(resolve_entities=False, load_dtd=False, no_network=True)
        root = etree.fromstring(content, parser)
        if root.getroottree().docinfo.doctype:
            raise BadZipFile(f"{member.filename} has a document type declaration")
        return root


def _select_text_parts(content_types: Element, names: list[str]) -> Iterator[str]:
    """Yield those of the lowercase member `names` whose content type has text."""
    types = {
        unquote(entry.get("PartName") or f".{entry.get('Extension')}").lower(): content_type
        for entry in content_types.iter("{*}Default", "{*}Override")
        if (content_type := entry.get("ContentType"))
    }
    for name in names:
        content_type = types.get(f"/{unquote(name)}") or types.get(PurePosixPath(name).suffix, "")
        if _TEXT_CONTENT_TYPE.fullmatch(content_type):
            yield name
