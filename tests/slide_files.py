"""Slide files in the layouts of several makers."""

import struct

import cv2
import imagecodecs
import numpy as np
import pydicom
import tifffile
from pydicom.encaps import encapsulate
from pydicom.uid import JPEGBaseline8Bit, VLWholeSlideMicroscopyImageStorage, generate_uid

from napari_lacpattern.geometry import Box

TILE = 128
TILED = {"tile": (TILE, TILE), "photometric": "rgb", "compression": "zlib"}


def shrunk(pixels, factor):
    return cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def padded(pixels):
    margins = [(0, -side % TILE) for side in pixels.shape[:2]]
    return np.pad(pixels, [*margins, (0, 0)], constant_values=255)


def jpeg_tiles(pixels):
    boxes = Box.of(pixels.shape).tiles(TILE)
    return [bytes(imagecodecs.jpeg8_encode(pixels[box.slices].copy(), 95)) for box in boxes]


def write_ome(path, *images):
    """Each image is a name, pixels and a pixel size."""
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for name, pixels, mpp in images:
            sizes = {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp} if mpp else {}
            tiff.write(pixels, metadata={"Name": name, **sizes}, **TILED)
    return path


def dataset(**fields):
    made = pydicom.Dataset()
    made.update(fields)
    return made


def write_dicom(folder, pixels, factors=(1, 2, 4), prefix="level", patient="A", offsets=True):
    """Levels padded to whole tiles, at 1 µm/px. Every set has the same series UID."""
    folder.mkdir(exist_ok=True)
    for factor in factors:
        level = padded(shrunk(pixels, factor))
        frames = jpeg_tiles(level)
        measures = dataset(PixelSpacing=[factor / 1000] * 2)
        kind = ("ORIGINAL", "NONE") if factor == 1 else ("DERIVED", "RESAMPLED")
        file = dataset(
            SOPClassUID=VLWholeSlideMicroscopyImageStorage,
            SOPInstanceUID=generate_uid(),
            SeriesInstanceUID="1.2.3",
            PatientName=patient,
            ImageType=[kind[0], "PRIMARY", "VOLUME", kind[1]],
            DimensionOrganizationType="TILED_FULL",
            TotalPixelMatrixRows=level.shape[0],
            TotalPixelMatrixColumns=level.shape[1],
            Rows=TILE,
            Columns=TILE,
            NumberOfFrames=len(frames),
            SamplesPerPixel=3,
            PhotometricInterpretation="YBR_FULL_422",
            PlanarConfiguration=0,
            BitsAllocated=8,
            BitsStored=8,
            HighBit=7,
            PixelRepresentation=0,
            SharedFunctionalGroupsSequence=[dataset(PixelMeasuresSequence=[measures])],
            PixelData=encapsulate(frames, has_bot=offsets),
        )
        file.file_meta = pydicom.FileMetaDataset(dataset(TransferSyntaxUID=JPEGBaseline8Bit))
        file.save_as(path := folder / f"{prefix}-{factor}.dcm", enforce_file_format=True)
    return path


def write_mirax(path, pixels, name="A"):
    """One level. `name` goes into the settings, and before the tiles as a label would."""
    folder, tiles = path.with_suffix(""), jpeg_tiles(pixels)
    folder.mkdir()
    (folder / "Slidedat.ini").write_text(
        f"[GENERAL]\nSLIDE_ID={name}\nSLIDE_NAME={name}\nSLIDE_VERSION=1.9\n"
        f"IMAGENUMBER_X={pixels.shape[1] // TILE}\nIMAGENUMBER_Y={pixels.shape[0] // TILE}\n"
        "OBJECTIVE_MAGNIFICATION=20\nCameraImageDivisionsPerSide=1\n"
        "[HIERARCHICAL]\nINDEXFILE=Index.dat\nHIER_COUNT=1\nHIER_0_NAME=Slide zoom level\n"
        "HIER_0_COUNT=1\nHIER_0_VAL_0_SECTION=LEVEL\n"
        "NONHIER_COUNT=1\nNONHIER_0_NAME=Other\nNONHIER_0_COUNT=1\nNONHIER_0_VAL_0=Other\n"
        "[DATAFILE]\nFILE_COUNT=1\nFILE_0=Data0000.dat\n"
        "[LEVEL]\nOVERLAP_X=0\nOVERLAP_Y=0\nMICROMETER_PER_PIXEL_X=1\nMICROMETER_PER_PIXEL_Y=1\n"
        "IMAGE_FORMAT=JPEG\nIMAGE_FILL_COLOR_BGR=16777215\nIMAGE_CONCAT_FACTOR=0\n"
        f"DIGITIZER_WIDTH={TILE}\nDIGITIZER_HEIGHT={TILE}\n"
    )
    (folder / "Data0000.dat").write_bytes(name.encode() + b"".join(tiles))
    head, offset = f"01.02{name}".encode(), len(name)
    words = [len(head) + 8, 0, len(head) + 12, 0, len(head) + 20, len(tiles), 0]
    for number, tile in enumerate(tiles):
        words += [number, offset, len(tile), 0]
        offset += len(tile)
    (folder / "Index.dat").write_bytes(head + struct.pack(f"<{len(words)}i", *words))
    path.touch()
    return path


def write_leica(path, pixels, name="A"):
    """A macro, and one region at 1 µm/px whose corner is at (100, 50) µm."""

    def image(ifd, shape, view):
        return (
            '<image><creationDate>2020</creationDate><device model="m" version="1"/><pixels>'
            + "".join(
                f'<dimension sizeX="{shape[1] >> r}" sizeY="{shape[0] >> r}" r="{r}" ifd="{n}"/>'
                for r, n in enumerate([ifd, ifd + 1])
            )
            + '</pixels><view sizeX="{}" sizeY="{}" offsetX="{}" offsetY="{}"/>'.format(*view)
            + "<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>"
            "<illuminationSettings><numericalAperture>0.4</numericalAperture><illuminationSource>"
            "brightfield</illuminationSource></illuminationSettings></scanSettings></image>"
        )

    macro = np.full((200, 200, 3), 10 * len(name), np.uint8)
    xml = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection name="{name}" sizeX="2000000" sizeY="2000000">'
        + image(0, macro.shape, (2_000_000, 2_000_000, 0, 0))
        + image(2, pixels.shape, (pixels.shape[1] * 1000, pixels.shape[0] * 1000, 100_000, 50_000))
        + "</collection></scn>"
    )
    with tifffile.TiffWriter(path) as tiff:
        for page in [macro, shrunk(macro, 2), pixels, shrunk(pixels, 2)]:
            tiff.write(page, description=xml if page is macro else None, metadata=None, **TILED)
    return path


def empty_tile(path, page, index):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tag = tiff.pages[page].tags["TileByteCounts"]
        tag.overwrite([0 if n == index else size for n, size in enumerate(tag.value)])
