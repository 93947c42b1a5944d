//! Turns the bytes of an image file into a picture that every vendor accepts.
//!
//! The type is recognized by the file's content, never by its name. A picture that is too large is
//! scaled down, and any other is passed on unchanged. This module does no I/O.

use std::io::Cursor;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgb, RgbImage};

use crate::turn::Image;

/// The longest side, in pixels. Anthropic refuses more once a conversation holds over 20 pictures.
const MAX_SIDE: u32 = 2000;
/// The most bytes of one picture. In Base64 this stays below Anthropic's 5 MiB, the lowest limit.
const MAX_BYTES: usize = 3 << 20;
const JPEG_QUALITY: u8 = 80;

/// The formats that every vendor's API takes.
const FORMATS: [ImageFormat; 4] =
    [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP];

/// Why a file can't be shown to a model. `Display` gives the words that follow the file's name.
#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("is not a PNG, JPEG, GIF or WebP image; convert it to one of those")]
    UnknownFormat,
    #[error("can't be read as an image ({0}); save it again, in a smaller size if it is huge")]
    Unreadable(#[from] image::ImageError),
}

/// Whether the bytes begin like an image that [`prepare`] takes.
pub fn is_image(bytes: &[u8]) -> bool {
    format_of(bytes).is_some()
}

fn format_of(bytes: &[u8]) -> Option<ImageFormat> {
    image::guess_format(bytes).ok().filter(|format| FORMATS.contains(format))
}

/// Checks an image file's bytes, and scales the picture down if a vendor would refuse it.
pub fn prepare(bytes: &[u8]) -> Result<Image, ImageError> {
    let format = format_of(bytes).ok_or(ImageError::UnknownFormat)?;
    // Even a small picture is decoded, because a broken one would fail every later model call.
    let (picture, orientation) = decode(bytes, format)?;
    let is_small = |picture: &DynamicImage| picture.width().max(picture.height()) <= MAX_SIDE;
    if is_small(&picture) && bytes.len() <= MAX_BYTES {
        return Ok(encoded(format, bytes));
    }
    let mut picture =
        if is_small(&picture) { picture } else { picture.thumbnail(MAX_SIDE, MAX_SIDE) };
    // The new file won't have the metadata that says which way is up.
    picture.apply_orientation(orientation);
    // PNG keeps the text of a screenshot sharp, but is too large for a photo.
    if format != ImageFormat::Jpeg {
        let mut png = Vec::new();
        picture.write_to(Cursor::new(&mut png), ImageFormat::Png)?;
        if png.len() <= MAX_BYTES {
            return Ok(encoded(ImageFormat::Png, &png));
        }
    }
    loop {
        let mut jpeg = Vec::new();
        JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY).encode_image(&on_white(&picture))?;
        if jpeg.len() <= MAX_BYTES {
            return Ok(encoded(ImageFormat::Jpeg, &jpeg));
        }
        let side = picture.width().max(picture.height()) * 3 / 4;
        picture = picture.thumbnail(side, side);
    }
}

fn decode(bytes: &[u8], format: ImageFormat) -> image::ImageResult<(DynamicImage, Orientation)> {
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
    // A small file can claim to be a picture of many gigabytes.
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    Ok((DynamicImage::from_decoder(decoder)?, orientation))
}

/// The picture on a white background, since JPEG has no transparency.
fn on_white(picture: &DynamicImage) -> RgbImage {
    let picture = picture.to_rgba8();
    RgbImage::from_fn(picture.width(), picture.height(), |x, y| {
        let [red, green, blue, alpha] = picture.get_pixel(x, y).0.map(u32::from);
        Rgb([red, green, blue].map(|value| ((value * alpha + 255 * (255 - alpha)) / 255) as u8))
    })
}

fn encoded(format: ImageFormat, bytes: &[u8]) -> Image {
    Image { media_type: format.to_mime_type().to_owned(), base64: BASE64_STANDARD.encode(bytes) }
}
