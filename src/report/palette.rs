//! What each colour of a figure means.

use plotters::style::RGBColor;

use crate::results::Standing;

/// The report's style sheet knows these three by value, and swaps them in the dark.
pub const INK: RGBColor = RGBColor(0x22, 0x26, 0x2b);
pub const GRID: RGBColor = RGBColor(0xd9, 0xdd, 0xe2);
pub const DEEP_BLUE: RGBColor = RGBColor(0x08, 0x30, 0x6b);
pub const BLUE: RGBColor = RGBColor(0x1f, 0x85, 0xd0);
pub const GREEN: RGBColor = RGBColor(0x00, 0x9e, 0x73);
pub const AMBER: RGBColor = RGBColor(0xe6, 0x9f, 0x00);
pub const RED: RGBColor = RGBColor(0xd5, 0x40, 0x20);
pub const GREY: RGBColor = RGBColor(0x88, 0x8e, 0x96);
/// None is near the colour of a goal, a limit, the starts or the reachable set. They take turns at being dark and light, so that
/// they differ in grey too.
const ACTION_COLOURS: [RGBColor; MAX_ACTIONS] = [
    RGBColor(0x7a, 0x3f, 0xb8),
    RGBColor(0xee, 0xe0, 0x4a),
    RGBColor(0xa0, 0xa4, 0xaa),
    RGBColor(0x6b, 0x48, 0x20),
    RGBColor(0xf7, 0xb6, 0xe8),
    RGBColor(0x44, 0x48, 0x58),
    RGBColor(0xc9, 0xc2, 0xff),
    RGBColor(0xa0, 0x18, 0x78),
    RGBColor(0xd8, 0xbf, 0x98),
    RGBColor(0x70, 0x70, 0x0c),
    RGBColor(0xff, 0x70, 0xd8),
    RGBColor(0x2c, 0x08, 0x50),
    RGBColor(0xb8, 0xc8, 0x60),
    RGBColor(0x10, 0x10, 0x10),
    RGBColor(0xc0, 0x70, 0xff),
    RGBColor(0x8c, 0x68, 0x78),
];

/// Beyond this many actions, colours no longer tell them apart.
pub const MAX_ACTIONS: usize = 16;

pub fn action_colour(index: usize) -> RGBColor {
    ACTION_COLOURS[index % ACTION_COLOURS.len()]
}

pub fn standing_colour(standing: Standing) -> RGBColor {
    match standing {
        Standing::Computed | Standing::Proved => GREEN,
        Standing::Unknown => AMBER,
        Standing::Refuted => RED,
    }
}
