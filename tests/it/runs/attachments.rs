//! Pictures and files that go with a task or a message.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use harness_tui::config::Catalog;
use harness_tui::images;
use harness_tui::project::Project;

use super::*;
use crate::support::model::PROTOCOLS;
use crate::support::{base64, png};

impl Stage {
    /// Writes a file outside the project, and returns its path.
    fn outside(&self, name: &str, bytes: &[u8]) -> String {
        let path = self.sandbox.home().join(name);
        fs::write(&path, bytes).unwrap();
        path.to_str().unwrap().to_owned()
    }

    fn times_last_sent(&self, picture: &[u8]) -> usize {
        self.model.requests().last().unwrap().body.to_string().matches(&base64(picture)).count()
    }
}

#[test]
fn a_picture_is_stored_with_the_run_and_sent_once_on_every_protocol() {
    let (first, second) = (png(40, 30), png(30, 40));
    for protocol in PROTOCOLS {
        let stage = Stage::new(Model::play([Answer::text("Seen.")]));
        stage.sandbox.config(&stage.model.config(protocol));
        let path = stage.outside("first shot", &first);
        stage.solo(0, &["--image", &path]);
        fs::remove_file(path).unwrap();
        stage.exits(0, &["message", "And this?", "--image", &stage.outside("second.png", &second)]);
        assert_eq!(
            [stage.times_last_sent(&first), stage.times_last_sent(&second)],
            [1, 1],
            "{protocol}"
        );
        says(
            &stage.model.requests()[1].body.to_string(),
            &["[Attached image: second.png]", "Seen."],
        );
    }
}

#[test]
fn delegates_see_the_picture_too() {
    let plan = delegation(json!({"type": "sequential", "agents": [entry("frontend")]}));
    let stage = Stage::led(plan, |_| Answer::text("Done."));
    let picture = png(40, 30);
    stage.exits(0, &["run", TASK, "--image", &stage.outside("a.png", &picture)]);
    assert!(stage.last_of("frontend").body.to_string().contains(&base64(&picture)));
    assert_eq!(stage.times_last_sent(&picture), 1);
}

#[test]
fn a_backend_that_takes_no_pictures_says_so() {
    let refusal = Answer::status(400, &[])
        .with_body(json!({"error": {"message": "no image input"}}).to_string());
    let stage = Stage::with(
        Model::play([refusal, Answer::text("Blind.")]),
        "[backends.echo]\nkind = 'command'\ncommand = ['cat']\n",
    );
    let path = stage.outside("a.png", &png(40, 30));
    says(&stage.solo(0, &["--image", &path]).stderr, &["`mock-model` can't take pictures"]);
    let ran = stage.solo(0, &["--image", &path, "--backend", "echo"]);
    says(&ran.stderr, &["`cat` can't take pictures"]);
    says(&ran.stdout, &["can't be shown to you"]);
}

#[test]
fn read_shows_a_picture() {
    let stage = Stage::new(Model::play([read("logo"), Answer::text("Seen.")]));
    let picture = png(40, 30);
    fs::write(stage.sandbox.project().join("logo"), &picture).unwrap();
    stage.solo(0, &[]);
    assert_eq!(stage.times_last_sent(&picture), 1);
}

#[test]
fn a_text_file_is_quoted_but_a_scripts_task_names_no_file_to_send() {
    let stage = Stage::new(Model::play([Answer::text("Read.")]));
    let log = stage.outside("crash.log", b"\xef\xbb\xbfline ```1\r\n");
    let secret = stage.outside("secret", b"hunter2");
    stage.exits(0, &["run", &format!("See @{secret}"), "--team", "solo", "--attach", &log]);
    let request = stage.last_of("developer");
    says(request.last_user_text(), &["[Attached file: crash.log]", "````\nline ```1"]);
    assert!(!request.body.to_string().contains("hunter2"));
}

#[test]
fn a_file_that_cannot_be_attached_is_refused_before_anything_starts() {
    let stage = Stage::new(Model::play([Answer::text("Never.")]));
    let good = stage.outside("good.png", &png(4, 4));
    let cases = [
        ("--image", stage.outside("text.png", b"hello"), "text.png is not a PNG"),
        (
            "--image",
            stage.outside("cut.png", &png(400, 400)[..100]),
            "cut.png can't be read as an image",
        ),
        ("--image", "missing.png".to_owned(), "missing.png can't be read"),
        ("--attach", "/dev/zero".to_owned(), "not a regular file"),
        ("--attach", stage.outside("a.pdf", b"%PDF\0"), "is neither text nor"),
        ("--attach", stage.outside("long.log", &vec![b'x'; 300_000]), "longer than 256 KiB"),
    ];
    for (option, path, cause) in cases {
        says(&stage.solo(2, &[option, &path]).stderr, &[cause]);
    }
    says(&stage.solo(2, &["--image", &good].repeat(6)).stderr, &["6 pictures"]);
    assert!(stage.model.requests().is_empty());
}

#[test]
fn a_large_picture_is_scaled_down_and_keeps_its_shape() {
    let scaled = images::prepare(&png(4000, 40)).unwrap();
    let picture = image::load_from_memory(&BASE64_STANDARD.decode(scaled.base64).unwrap()).unwrap();
    assert_eq!(
        (picture.width(), picture.height(), scaled.media_type.as_str()),
        (2000, 20, "image/png")
    );
}

#[test]
fn files_are_found_as_people_type_and_drop_them() {
    let stage = Stage::new(Model::play([Answer::text("Never.")]));
    let project = Project::open(Catalog::load(stage.sandbox.places(), None).unwrap()).unwrap();
    let spaced = PathBuf::from(stage.outside("my shot.png", &png(4, 4)));
    let log = PathBuf::from(stage.outside("a.log", b"text"));
    let logo = stage.sandbox.project().join("logo.png");
    fs::write(&logo, png(4, 4)).unwrap();
    stage.sandbox.write("main.rs", "fn main() {}");

    let text = "Fix @main.rs like @logo.png, see (@~/a.log) and @\"~/my shot.png\". me@logo.png @nobody @~/a.log";
    assert_eq!(project.mentioned_files(text), [logo, log.clone(), spaced.clone()]);

    let mistyped = project.mentioned_files("Use @types/node and @/components/Cart, as in @lgo.png");
    assert_eq!(mistyped, [stage.sandbox.project().join("lgo.png")]);

    let path = spaced.to_str().unwrap();
    let spellings = [
        path.to_owned(),
        format!("'{path}' "),
        path.replace(' ', "\\ "),
        format!("file://{}\r\n", path.replace(' ', "%20")),
    ];
    for pasted in spellings {
        assert_eq!(project.dropped_files(&pasted), Some(vec![spaced.clone()]), "{pasted}");
    }
    assert_eq!(project.dropped_files(&format!("'{path}' {}", log.display())).unwrap().len(), 2);
    for pasted in ["", "main.rs", &format!("see {}", log.display())] {
        assert_eq!(project.dropped_files(pasted), None, "{pasted}");
    }
}
