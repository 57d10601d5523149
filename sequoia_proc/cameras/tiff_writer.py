"""A one-band TIFF with EXIF, GPS and XMP tags, laid out as cameras write it."""

import struct
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational, ImageFileDirectory_v2
from PIL.TiffTags import LONG

from sequoia_proc.arrays import Array
from sequoia_proc.io.files import whole_file

_HEADER_BYTES = 8
_XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" xmlns:Camera="http://pix4d.com/camera/1.0/"{namespaces}
{attributes}>
{elements}
</rdf:Description>
</rdf:RDF>
</x:xmpmeta>
"""


def xmp_packet(
    values: Mapping[str, str | Sequence[str]], namespaces: Mapping[str, str] | None = None
) -> bytes:
    """Texts become attributes and lists become `rdf:Seq` elements."""
    attributes, elements = [], []
    for name, value in values.items():
        if isinstance(value, str):
            attributes.append(f'{name}="{escape(value)}"')
        else:
            items = "".join(f"<rdf:li>{escape(item)}</rdf:li>" for item in value)
            elements.append(f"<{name}><rdf:Seq>{items}</rdf:Seq></{name}>")
    return _XMP.format(
        namespaces="".join(f' xmlns:{key}="{uri}"' for key, uri in (namespaces or {}).items()),
        attributes="\n".join(attributes),
        elements="\n".join(elements),
    ).encode()


def gps_tags(latitude: float, longitude: float, altitude_m: float | None) -> dict[int, object]:
    def sexagesimal(angle: float) -> tuple[float, float, float]:
        minutes, seconds = divmod(abs(angle) * 3600, 60)
        return *divmod(minutes, 60), round(seconds, 6)

    tags: dict[int, object] = {
        GPS.GPSVersionID: b"\2\2\0\0",
        GPS.GPSLatitudeRef: "S" if latitude < 0 else "N",
        GPS.GPSLatitude: sexagesimal(latitude),
        GPS.GPSLongitudeRef: "W" if longitude < 0 else "E",
        GPS.GPSLongitude: sexagesimal(longitude),
    }
    if altitude_m is not None:
        tags[GPS.GPSAltitudeRef] = bytes([altitude_m < 0])
        tags[GPS.GPSAltitude] = round(abs(altitude_m), 3)
    return tags


def write_camera_tiff(
    path: Path,
    pixels: Array,
    tags: Mapping[int, object],
    exif: Mapping[int, object],
    gps: Mapping[int, object],
) -> None:
    """One strip of pixels straight after the header, and the directory after the pixels."""
    rows, columns = pixels.shape
    directory = ImageFileDirectory_v2(prefix=b"II")
    layout: dict[int, object] = {
        Base.ImageWidth: columns,
        Base.ImageLength: rows,
        Base.BitsPerSample: 8 * pixels.itemsize,
        Base.SampleFormat: 3 if pixels.dtype.kind == "f" else 1,
        Base.Compression: 1,
        Base.PhotometricInterpretation: 1,
        Base.SamplesPerPixel: 1,
        Base.StripOffsets: 0,
        Base.StripByteCounts: pixels.nbytes,
        IFD.Exif: _with_rationals(exif),
    }
    for code, value in (layout | ({IFD.GPSInfo: dict(gps)} if gps else {}) | dict(tags)).items():
        directory[code] = value
    start = _HEADER_BYTES + pixels.nbytes
    packed = bytearray(directory.tobytes(start))
    # Pillow takes the pixels to follow the directory, so its strip offset is put right.
    entry = packed.index(struct.pack("<HHI", Base.StripOffsets, LONG, 1))
    struct.pack_into("<I", packed, entry + 8, _HEADER_BYTES)
    with whole_file(path) as partial, partial.open("wb") as file:
        file.writelines([b"II*\0", struct.pack("<I", start), pixels.tobytes(), packed])


def _with_rationals(exif: Mapping[int, object]) -> dict[int, object]:
    return {code: IFDRational(v) if isinstance(v, float) else v for code, v in exif.items()}
