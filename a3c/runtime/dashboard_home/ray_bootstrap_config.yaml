# Without this file in its home folder, Ray's dashboard asks the cloud metadata addresses which
# provider it runs on, even with usage statistics off.
{}
